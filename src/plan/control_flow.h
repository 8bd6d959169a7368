// Branches and loops as steps that own plans. Those take their memory from the step's scratch, in the same arena.
#pragma once

#include <functional>

#include "plan/plan.h"

namespace dunnock {

using BodyPlanner = std::function<std::shared_ptr<const Plan>(const Graph&)>;

// Null unless the node is a branch or a loop.
KernelPtr control_flow_kernel(const Node& node, const BodyPlanner& plan_body);

}  // namespace dunnock
