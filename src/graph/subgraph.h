// A view of some nodes of a graph, and their replacement by another graph.
#pragma once

#include "graph/graph.h"

namespace dunnock {

class Subgraph {
 public:
  // `nodes` are in topological order. The view is a snapshot, and does not follow later changes.
  explicit Subgraph(Nodes nodes);

  const Nodes& nodes() const { return nodes_; }
  bool contains(const Node& node) const;
  // The values that it reads from outside, and its results that are read outside, each once and in order of use.
  Values inputs() const;
  Values outputs() const;

  // A graph whose inputs match inputs(), to which the caller adds the operations and outputs of a replacement.
  std::unique_ptr<Graph> start_replacement() const;
  // Throws unless the boundary of `replacement` has the types of this view's.
  void check_replacement(const Graph& replacement) const;

 private:
  Nodes nodes_;
  std::vector<int> sorted_ids_;
};

// Puts the operations of `replacement` in place of `part`, and returns them. Those with no origin take the part's.
Nodes substitute(const Subgraph& part, const Graph& replacement);
// The same with one op, whose results stand for those of the last node. No other result is read outside.
Node& substitute(const Nodes& part, OpPtr op, Values operands);

}  // namespace dunnock
