// A graph compiled to a flat list of kernel calls, with a place in memory for every operand.
#pragma once

#include "dunnock/report.h"
#include "plan/arrangement.h"
#include "plan/draft.h"

namespace dunnock {

struct Paging;

// The memory that one run needs besides its inputs and outputs. It grows to fit each plan that it serves.
class Workspace {
 private:
  friend class Plan;

  std::shared_ptr<std::byte> memory_;
  int64_t bytes_ = 0;
  std::vector<Operand> arguments_;
  DeviceLane devices_;
};

// Immutable, so several threads may run it at once, each with its own workspace.
class Plan {
 public:
  // In the least memory that costs no time. See Draft for the arguments.
  Plan(Graph& graph, std::span<Backend* const> backends, const Terms& terms, bool optimized = true);
  // The same with a weight store of its own.
  Plan(Graph& graph, std::span<Backend* const> backends, bool optimized = true);
  // `streamed` marks the draft's weights that leave memory after each use. It is empty if none is in storage.
  Plan(Draft draft, const Arrangement& arrangement, const WeightStore& store, const std::vector<bool>& streamed);

  const Types& output_types() const { return output_types_; }
  int64_t arena_bytes() const { return arena_bytes_; }
  // The arena, the threads' scratch memory, and the table of operands.
  int64_t memory_bytes() const;
  const std::vector<HeldWeight>& weights() const { return weights_; }
  const std::vector<Port>& ports() const { return ports_; }
  // Empty unless it was made in a dry run.
  const std::vector<EdgeRecord>& edges() const { return edges_; }
  // One for each phase of each step, and with ports, a last one for binding them.
  [[gnu::cold]] std::vector<KernelRecord> records() const;

  // The tensors have the graph's types. If `seconds` is given, the time of each record is added to its entry.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Workspace& workspace, RunContext& context,
           double* seconds = nullptr, std::span<const BoundBuffer> bound = {}) const;
  // The same on dense operands, with memory_bytes() of the caller's memory.
  void run_in(std::byte* memory, const Operand* inputs, const Operand* outputs, RunContext& context,
              double* seconds = nullptr, std::span<const BoundBuffer> bound = {}) const;

 private:
  struct Step {
    KernelPtr kernel;
    int first_input;  // In `slots_`, as is `first_output`.
    int first_output;
    int64_t scratch_offset = 0;
    bool is_brief = false;  // A look at the clock would cost a good part of its time.
  };

  // Returns the entry of `seconds` after those of the steps.
  double* run_steps(std::byte* memory, const Operand* inputs, RunContext& context, double* seconds) const;
  void add_steps(const Draft& draft, const Arrangement& arrangement, const WeightStore& store, Paging& paging);

  std::vector<Step> steps_;
  std::vector<StepNotes> notes_;
  std::vector<Slot> slots_;
  std::vector<Tensor> constants_;
  std::vector<Operand> constant_operands_;
  std::vector<Port> ports_;
  std::vector<EdgeRecord> edges_;
  Types output_types_;
  std::vector<HeldWeight> weights_;
  std::shared_ptr<const Paging> paging_;  // Null if nothing is in storage.
  size_t first_change_ = SIZE_MAX;        // From the first step that changes an input on, a run is not cancelled.
  int64_t arena_bytes_ = 0;
  int64_t operands_offset_ = 0;
  int64_t task_scratch_pitch_ = 0;
};

}  // namespace dunnock
