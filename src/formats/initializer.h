// The first values of new weights.
#pragma once

#include "dunnock/layers.h"

namespace dunnock {

// They follow from the seed and the name alone. The first axis counts outputs.
Tensor initial_weights(const Shape& shape, Initializer how, uint64_t seed, std::string_view name);
// From -bound to bound.
Tensor uniform_weights(const Shape& shape, double bound, uint64_t seed, std::string_view name);

}  // namespace dunnock
