#include "ops/custom.h"

#include <mutex>

#include "core/check.h"

namespace dunnock {
namespace {

static_assert(DNK_MAX_RANK == Dims::kCapacity && DNK_BOOL == static_cast<int>(DType::boolean));

std::mutex listing;

std::vector<const dnk_operator*>& custom_operators() {
  static std::vector<const dnk_operator*> all;
  return all;
}

void invoke(const Custom& op, dnk_fault (*function)(const dnk_call*), std::span<const dnk_tensor> inputs,
            std::span<dnk_tensor> results) {
  const dnk_call call = {reinterpret_cast<const dnk_attributes*>(static_cast<const Op*>(&op)), inputs.data(),
                         inputs.size(), results.data(), results.size()};
  if (const dnk_fault fault = function(&call)) fail("{}: {}", op.label, fault);
}

}  // namespace

dnk_type to_c(const TensorType& type) {
  dnk_type result = {static_cast<dnk_dtype>(type.dtype), type.shape.size()};
  std::ranges::copy(type.shape, result.shape);
  return result;
}

TensorType from_c(const dnk_type& type) {
  require(type.rank >= 0 && type.rank <= DNK_MAX_RANK, "{} is not a rank", type.rank);
  require(static_cast<unsigned>(type.dtype) <= DNK_BOOL, "{} is not an element type", type.dtype);
  return {static_cast<DType>(type.dtype), Shape(std::span(type.shape, type.rank))};
}

Custom::Custom(const dnk_operator& table, std::vector<Attribute> given, size_t outputs, bool is_gradient)
    : table(table),
      given(std::move(given)),
      outputs(outputs),
      is_gradient(is_gradient),
      label(text("{}{}", table.name, is_gradient ? "_gradient" : "")) {}

Digest Custom::identity() const {
  Digest digest = Op::identity().then(outputs);
  for (const Attribute& a : given) digest = digest.then(a.name, a.text, a.integers, a.reals);
  return digest;
}

Types Custom::infer(Inputs inputs) const {
  Types types;
  if (is_gradient) {
    for (const Value input : inputs.first(inputs.size() - outputs)) types.push_back(input.type());
    return types;
  }
  std::vector<dnk_tensor> operands;
  for (const Value input : inputs) operands.push_back({to_c(input.type())});
  std::vector<dnk_tensor> results(outputs, {{.rank = -1}});
  invoke(*this, table.infer, operands, results);
  for (const dnk_tensor& result : results) {
    require(result.type.rank >= 0, "{} does not give an output {}", label, types.size());
    types.push_back(from_c(result.type));
  }
  return types;
}

void Custom::run(std::span<const dnk_tensor> inputs, std::span<dnk_tensor> results) const {
  invoke(*this, is_gradient ? table.gradient : table.run, inputs, results);
}

void add_custom_operator(const dnk_operator& table) {
  const std::lock_guard lock(listing);
  custom_operators().push_back(&table);
}

const dnk_operator* find_custom_operator(std::string_view name) {
  const std::lock_guard lock(listing);
  const auto found = std::ranges::find(custom_operators(), name, &dnk_operator::name);
  return found != custom_operators().end() ? *found : nullptr;
}

}  // namespace dunnock
