// What the gradient rule of one op sees, and the tables that list the rules.
#pragma once

#include <functional>
#include <typeindex>

#include "graph/graph.h"

namespace dunnock::autodiff {

struct Backward {
  Value x(size_t input = 0) const { return node.input(input); }
  Value y(int output = 0) const { return node.output(output); }
  Value dy() const { return all_dy[0]; }
  // Zeros if nothing flows back through that result.
  Value dy_or_zeros(int output) const;
  // Calls gradient(input) for the inputs that need one.
  Values each(const std::function<Value(size_t)>& gradient) const;

  const Node& node;
  Values all_dy;  // One at least is present.
  std::vector<bool> wanted;
};

// Gives a gradient for each input up to the last one that has any. Each may still have the axes that were broadcast,
// or lack those along which it is constant.
using Rule = Values (*)(const Backward&);
using Rules = std::vector<std::pair<std::type_index, Rule>>;

template <class T, auto kFunction>
Rules::value_type rule() {
  return {typeid(T), [](const Backward& b) -> Values { return {kFunction(*b.node.as<T>(), b)}; }};
}

Rules elementwise_rules();
Rules movement_rules();
Rules reduction_rules();
Rules layer_rules();
Rules quantization_rules();

// The gradient through a composite's decomposition.
Values through_decomposition(const Backward& b);
Values through_branches(const Backward& b);

Value zero_gradient(Value value);
// The sum of the gradients that the readers of one value give it.
Value accumulate(Values parts);

}  // namespace dunnock::autodiff
