// The order of a plan's steps.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// A topological order in which a node that changes an input comes straight after the last other reader of that input,
// or after its own operands if those are later.
Nodes order_of_steps(const Graph& graph);

}  // namespace dunnock
