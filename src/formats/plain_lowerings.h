// Lowerings that read nothing but their inputs, and so serve the operator table of any format.
#pragma once

#include "ops/elementwise.h"

namespace dunnock {

inline Value plus_optional(Value x, Value addend) {
  return addend ? x + addend : x;
}

template <UnaryKind kKind>
constexpr auto map = [](const auto& n) -> Value { return unary(kKind, n.input(0)); };

template <Value (*kFunction)(Value)>
constexpr auto call = [](const auto& n) -> Value { return kFunction(n.input(0)); };

// Also for the operators that take any number of inputs.
template <BinaryKind kKind>
constexpr auto combine = [](const auto& n) -> Value {
  Value result = n.input(0);
  for (size_t i = 1; i < n.inputs().size(); ++i) result = binary(kKind, result, n.input(i));
  return result;
};

}  // namespace dunnock
