// Finds the nodes that one kernel can compute together.
#pragma once

#include "backends/cpu/layer.h"
#include "graph/subgraph.h"

namespace dunnock::cpu {

// Null if the node is not a layer.
StageMaker stage_maker(const Node& node);

// Only the last node of a unit is read from outside it.
struct Unit {
  Node* main = nullptr;             // Null for a chain of element-wise nodes.
  Nodes tail;                       // The element-wise nodes after it.
  StageMaker make_stage = nullptr;  // Set if `main` is a layer.
};

// Every offered node is in one unit, and the units are in topological order.
std::vector<Unit> find_units(const Subgraph& offered);

// True if all that `chain` reads and writes can be images.
bool works_on_images(const Nodes& chain);
// The CPU kernels leave these to the next backend.
bool has_empty_operand(const Node& node);

}  // namespace dunnock::cpu
