// A graph compiled to a flat list of kernel calls, with a place in memory for every operand.
#pragma once

#include "dunnock/report.h"
#include "plan/backend.h"

namespace dunnock {

// The memory that one run needs besides its inputs and outputs. It grows to fit each plan that it serves.
class Workspace {
 private:
  friend class Plan;

  std::shared_ptr<std::byte> memory_;
  int64_t bytes_ = 0;
  std::vector<Operand> arguments_;
};

// Immutable, so several threads may run it at once, each with its own workspace.
class Plan {
 public:
  // Partitions and rewrites `graph`. With `optimized` false, no two values ever share memory, and the bodies of
  // branches and loops are not rewritten.
  Plan(Graph& graph, std::span<Backend* const> backends, bool optimized = true);

  const Types& output_types() const { return output_types_; }
  int64_t arena_bytes() const { return arena_bytes_; }
  // The arena, and after it the table of operands.
  int64_t memory_bytes() const;
  int64_t weight_bytes() const { return weight_bytes_; }
  // One for each phase of each step.
  std::vector<KernelRecord> records() const;

  // The tensors have the graph's types. If `seconds` is given, the time of each record is added to its entry.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Workspace& workspace, RunContext& context,
           double* seconds = nullptr) const;
  // The same on dense operands, with memory_bytes() of the caller's memory.
  void run_in(std::byte* memory, const Operand* inputs, const Operand* outputs, RunContext& context,
              double* seconds = nullptr) const;

 private:
  friend class Scheduler;

  // Where an operand lies: an offset into the arena, a caller's tensor or one of `constants_`.
  struct Slot {
    enum class Base : uint8_t { arena, input, output, constant };
    Base base;
    int index;
    int64_t offset;
    int64_t pitch;
  };

  struct Step {
    KernelPtr kernel;
    int first_input;  // In `slots_`, as is `first_output`.
    int first_output;
    int64_t scratch_offset = 0;
  };

  struct StepNotes {
    std::string_view backend;
    Origins origins;
    TensorType result;
    std::string fallback_reason;
  };

  std::vector<Step> steps_;
  std::vector<StepNotes> notes_;
  std::vector<Slot> slots_;
  std::vector<Tensor> constants_;
  std::vector<Operand> constant_operands_;
  Types output_types_;
  size_t first_change_ = 0;  // From the first step that changes an input on, a run is not cancelled.
  int64_t arena_bytes_ = 0;
  int64_t task_scratch_offset_ = 0;
  int64_t task_scratch_pitch_ = 0;
  int64_t weight_bytes_ = 0;
};

}  // namespace dunnock
