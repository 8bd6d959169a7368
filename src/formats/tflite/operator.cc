#include "formats/tflite/operator.h"

#include "dunnock/ops.h"
#include "formats/tflite/quantization.h"
#include "formats/tflite/translator.h"
#include "ops/custom.h"

namespace dunnock::tflite {

Value Call::input(size_t index) const {
  require(optional(index), "input {} is missing", index);
  return inputs_[index];
}

const FileTensor& Call::declared(size_t output) const {
  require(output < op_.outputs.size(), "output {} is missing", output);
  return graph_.tensors[op_.outputs[output]];
}

const FileTensor* Call::tensor_at(const std::vector<int>& list, size_t index) const {
  return index < list.size() && list[index] >= 0 ? &graph_.tensors[list[index]] : nullptr;
}

const void* Call::empty_table() {
  // A vtable that lists no fields, and then a table that points back at it.
  alignas(4) static constexpr uint8_t kBytes[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return kBytes + 4;
}

void Call::assign(size_t input, Value value) const {
  const FileTensor& tensor = graph_.tensors[op_.inputs[input]];
  if (tensor.is_variable)
    translator_.variable(lowering_, tensor) = stored_result(tensor, reshape(value, inputs_[input].shape()));
}

std::span<const uint8_t> Call::custom_options() const {
  const auto* bytes = op_.stored->custom_options();
  return bytes != nullptr ? std::span(bytes->data(), bytes->size()) : std::span<const uint8_t>();
}

Values Call::lower_custom() const {
  const Attribute options = {"options", {custom_options().begin(), custom_options().end()}};
  const auto op = std::make_shared<Custom>(*find_custom_operator(op_.type), std::vector{options}, op_.outputs.size());
  return lowering_.graph().add(op, inputs_).outputs();
}

const Operators& operators() {
  static const Operators all = [] {
    Operators rows;
    for (const auto family : {math_operators, shape_operators, layer_operators, indexing_operators,
                              control_flow_operators, recurrent_operators, signal_operators, detection_operators}) {
      rows.append_range(family());
    }
    std::ranges::sort(rows, {}, &Operator::name);
    return rows;
  }();
  return all;
}

const Operator* find_operator(std::string_view name) {
  const auto found = std::ranges::lower_bound(operators(), name, {}, &Operator::name);
  if (found != operators().end() && found->name == name) return &*found;
  static const Operator custom = {"", [](const Call& n) { return n.lower_custom(); }};
  return find_custom_operator(name) != nullptr ? &custom : nullptr;
}

Value activate(Value x, int code) {
  switch (code) {
    case 0: return x;
    case 1: return relu(x);
    case 2: return clamp(x, -1, 1);
    case 3: return clamp(x, 0, 6);
    case 4: return tanh(x);
    default: unsupported("the fused activation {} is not supported", code);
  }
}

}  // namespace dunnock::tflite
