// The contract between the core and a backend.
#pragma once

#include "dunnock/backends.h"
#include "graph/subgraph.h"
#include "plan/device.h"
#include "plan/kernel.h"

namespace dunnock {

struct Substitution {
  // Replaces `nodes` by one that runs `kernel` on `operands`, and gives all results of the last of them.
  static Substitution compiled(Nodes nodes, const Values& operands, KernelPtr kernel);

  Nodes nodes;                         // In topological order.
  std::unique_ptr<Graph> replacement;  // Its boundary matches that of Subgraph(nodes).
  // In place of a replacement. Each operand is given by one of its readers, since the value itself may be replaced.
  KernelPtr kernel = nullptr;
  std::vector<Use> operands = {};
};

struct Failure {
  Node* node;
  std::string reason;
};

// Every node that a backend is offered appears in exactly one list.
struct Answer {
  std::vector<Substitution> substituted;  // The backend runs the replacements.
  Nodes deleted;                          // They change nothing, so their readers take their first input.
  Nodes untouched;                        // The backend runs them as they are.
  std::vector<Failure> failed;            // They go to the next backend.
};

class WeightStore;

// What a backend is asked to give up for memory. It keeps to these sizes as far as it can.
struct Economy {
  int64_t largest_image = INT64_MAX;    // Larger tensors are computed band by band.
  int64_t largest_weights = INT64_MAX;  // In one step.
};

// What a backend compiles under.
struct Terms {
  WeightStore& weights;
  Economy economy = {};
  std::span<const Placements::value_type> placements = {};
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  // Differs between machines on which it prepares weights differently.
  virtual std::string_view device() const { return name(); }
  // Why it cannot run the node as it is, or nothing. A backend that has no such check fails nodes in its answer.
  virtual std::string refusal(const Node& /*node*/) const { return {}; }
  // A composite is offered as one node if the backend has a kernel for it, and is decomposed otherwise.
  virtual bool has_kernel_for(const Node& composite) const = 0;
  // Must not change the graph. Each kernel lists what it got from the weight store, which fills that after the call.
  virtual Answer take(const Subgraph& offered, const Terms& terms) = 0;
  // For each untouched node and each node of a replacement, except those that hold a CompiledOp.
  virtual KernelPtr compile(const Node& node) = 0;

  DriverPtr driver;  // Null unless it is a plug-in's.
  std::vector<MemoryKind> own_memory;
  std::vector<std::string_view> accepted_memory = {kHostMemory};  // The best first.
  double crossing_seconds = 0;
  bool takes_only_placed = false;  // It is in the list only because the user has placed nodes on it.
};

// Throws unless `answer` accounts for each node of `offered` once, and its changes keep the types at their boundaries
// and make no cycle.
void validate(const Subgraph& offered, const Answer& answer);

}  // namespace dunnock
