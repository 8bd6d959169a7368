// Decides which of the waiting nodes a backend is offered.
#pragma once

#include "plan/backend.h"

namespace dunnock {

// Of the products in a layer, counting a multiply-add as two.
double flops_of(const Node& node);

// Splits nodes that are in topological order into connected sets. If each set becomes one node, there is no cycle.
std::vector<Nodes> acyclic_partitions(const Nodes& nodes);

// The nodes that are kept from backend number `turn`. Those that the user has placed elsewhere have no reason.
std::vector<Failure> screen(const Nodes& waiting, std::span<Backend* const> backends, size_t turn, const Terms& terms);

// Throws if a glob matches no node.
void check_placements(const Graph& graph, const Placements& placements);

}  // namespace dunnock
