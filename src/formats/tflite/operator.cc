#include "formats/tflite/operator.h"

#include <unordered_map>

#include "dunnock/ops.h"

namespace dunnock::tflite {

Value Call::input(size_t index) const {
  require(optional(index), "input {} is missing", index);
  return inputs_[index];
}

const FileTensor& Call::declared(size_t output) const {
  require(output < op_.outputs.size(), "output {} is missing", output);
  return graph_.tensors[op_.outputs[output]];
}

const void* Call::empty_table() {
  // A vtable that lists no fields, and then a table that points back at it.
  alignas(4) static constexpr uint8_t kBytes[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return kBytes + 4;
}

const Operator* find_operator(std::string_view name) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Operator> all;
    for (const auto family : {math_operators, shape_operators, layer_operators}) {
      for (const Operator& row : family()) all.emplace(row.name, row);
    }
    return all;
  }();
  const auto found = table.find(name);
  return found != table.end() ? &found->second : nullptr;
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
