#include "backends/tosa/lowering.h"

namespace dunnock::tosa {
namespace {

template <class T>
std::vector<double> widened(Value constant) {
  const std::vector<T> stored = constant.read<T>();
  return {stored.begin(), stored.end()};
}

const Rule& rule_for(const Node& node) {
  static const Rules rules = [] {
    Rules all;
    for (const auto family : {elementwise_rules, movement_rules, layer_rules, integer_rules}) all.merge(family());
    return all;
  }();
  const auto found = rules.find(node.op());
  if (found == rules.end()) throw std::runtime_error("it has no lowering for " + std::string(node.op()));
  return found->second;
}

}  // namespace

Type type_of(dnk_dtype dtype) {
  switch (dtype) {
    case DNK_FLOAT32: return Type::f32;
    case DNK_INT8:
    case DNK_UINT8: return Type::i8;
    case DNK_INT16: return Type::i16;
    case DNK_INT32: return Type::i32;
    case DNK_BOOL: return Type::boolean;
    default: throw std::runtime_error("it takes float32, bool and integers of up to 32 bits only");
  }
}

std::vector<double> numbers_of(Value constant) {
  need(constant.is_constant(), "TOSA needs a constant where the model computes a value");
  switch (constant.dtype()) {
    case DNK_FLOAT32: return widened<float>(constant);
    case DNK_INT8: return widened<int8_t>(constant);
    case DNK_UINT8: return widened<uint8_t>(constant);
    case DNK_INT32: return widened<int32_t>(constant);
    case DNK_INT64: return widened<int64_t>(constant);
    default: throw std::runtime_error("it cannot read a constant of this type");
  }
}

Lowering::Lowering(const plugin::Nodes& nodes, bool is_trial) : claim{"tosa", nodes}, is_trial_(is_trial) {
  for (const Node& node : nodes) {
    location = node.name();
    const Tensor result = rule_for(node)(*this, node);
    need(result.type == type_of(node.output().dtype()), "TOSA has no such operator on this type");
    tensors_.emplace(node.output(), reshape(result, node.output().shape()));
    lowered_.insert(node);
  }
  for (const Node& node : nodes) {
    // A rule may have looked through an input, but the claim has to list it.
    for (const Value& input : node.inputs()) {
      if (!input.is_constant()) tensor(input);
    }
    const Value result = node.output();
    if (std::ranges::all_of(result.readers(), [&](const Node& reader) { return has_lowered(reader); })) continue;
    claim.outputs.push_back(result);
    const Tensor held = tensor(result);
    output(result.dtype() == DNK_UINT8 ? rescale(held, {.to = Type::i8, .input_zero = -128, .output_unsigned = true})
                                       : held);
  }
}

Tensor Lowering::tensor(Value value) {
  if (const auto found = tensors_.find(value); found != tensors_.end()) return found->second;
  need(value.elements() > 0, "TOSA has no empty tensors");
  need(value.bytes() <= INT32_MAX, "TOSA has tensors of up to 2 GiB");
  const Type type = type_of(value.dtype());
  if (value.is_constant()) {
    Bytes content = is_trial_ ? Bytes() : value.read<uint8_t>();
    for (uint8_t& byte : content)
      byte = type == Type::boolean ? std::min<uint8_t>(byte, 1) : byte ^ bias_of(value.dtype());
    return tensors_[value] = constant(type, value.shape(), std::move(content));
  }
  claim.inputs.push_back({value});
  const Tensor given = input(type, value.shape());
  return tensors_[value] = value.dtype() == DNK_UINT8
                               ? rescale(given, {.to = type, .output_zero = -128, .input_unsigned = true})
                               : given;
}

}  // namespace dunnock::tosa
