// Places each operation on a backend.
#pragma once

#include "plan/backend.h"

namespace dunnock {

// Stands for the backend of the steps that the core runs itself.
constexpr std::string_view kCore = "core";

struct Placement {
  KernelPtr kernel;
  std::string fallback_reason;  // Why the first backend declined it, if it did.
};

// Offers the graph to each backend in turn, applies their answers, and sets each node's backend. Throws Unsupported,
// with the reasons, if all of them fail a node. Nodes for which `core_kernel` has a kernel are not offered. The result
// is indexed by node id.
std::vector<Placement> partition(Graph& graph, std::span<Backend* const> backends, const Terms& terms,
                                 const std::function<KernelPtr(const Node&)>& core_kernel);

}  // namespace dunnock
