// A graph as text and as Graphviz DOT.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// One line a node: `%3: float32[1,8] = add(%1, %2)  # the file's node names`.
std::string to_text(const Graph& graph);
// Constants are left out. Names from the model are escaped, so they stay text.
std::string to_dot(const Graph& graph);

}  // namespace dunnock
