// The one mechanism behind local rewrites.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace dunnock {

// Builds and returns an equivalent of the node's only result from the node's ancestors, or returns an absent Value.
// Inner values that have other readers stay in the graph, so a rule need not check for them to be right.
using Rule = std::function<Value(Node&)>;

// Offers each operation that is not constant to `rule`, in topological order. Returns true if anything changed.
bool rewrite_nodes(Graph& graph, const Rule& rule);

// Replaces each composite for which `wanted` is true by its decomposition, until none is left.
void decompose_where(Graph& graph, const std::function<bool(const Node&)>& wanted);

}  // namespace dunnock
