// The contents of values that depend on constants alone.
#pragma once

#include <optional>

#include "core/element.h"
#include "graph/graph.h"

namespace dunnock {

// Requires is_constant(value). Small results are computed now, and large ones when they are read.
ConstantPtr constant_of(Value value);

// The one result of a recipe, which is computed when it is read.
ConstantPtr deferred(const TensorType& type, Digest identity, Constant::Source recipe);

template <class T>
std::vector<T> numbers_of(Value constant) {
  return to_vector<T>(constant_of(constant)->get());
}

// The number that a constant with one element holds.
std::optional<double> scalar_of(Value value);

}  // namespace dunnock
