// Reverse-mode differentiation, as a pass that appends ordinary ops to a graph.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// Appends the gradient, for each of `sources`, of the sum over i of results[i] * seeds[i]. A gradient is absent if no
// result depends on its source. Only the nodes between the sources and the results are visited.
//
// Gradients are float32, or float64 for such a value. The integers of a quantised tensor count as reals, and rounding
// to them as the identity. Throws Unsupported, with its name, at a node that has no gradient.
Values differentiate(Inputs results, Inputs seeds, Inputs sources);

// Readies the part of a graph that depends on parameters for differentiate(): quantised tensors there become floats
// that snap to their grids, so that layers get float kernels and gradients.
void relax_quantization(Graph& graph);

}  // namespace dunnock
