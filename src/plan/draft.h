// A graph compiled to steps, whose buffers have no place in memory yet.
#pragma once

#include "dunnock/report.h"
#include "plan/backend.h"
#include "plan/lifetimes.h"
#include "plan/ports.h"

namespace dunnock {

// Where an operand lies: an offset into the arena, a caller's tensor, a constant or a port.
struct Slot {
  enum class Base : uint8_t { arena, input, output, constant, port };
  Base base;
  int index;  // In the arena, of its buffer.
  int64_t offset;
  int64_t pitch;
};

struct StepNotes {
  std::string_view backend;
  Origins origins;
  TensorType result;
  std::string fallback_reason;
  int64_t bytes = 0;  // See KernelRecord, as for the next.
  int64_t live_bytes = 0;
};

struct Draft {
  struct Step {
    KernelPtr kernel;
    std::vector<Slot> operands;  // The inputs, and then the outputs.
    int input_count;
    int changed_inputs;
    StepNotes notes;
    std::vector<int> weights;  // Those of the kernel, of its constants and of the state that it reads.
  };

  // Weights, or an input that is state.
  struct Weight : HeldWeight {
    int input = -1;
    bool is_written = false;
    int uses = 0;
  };

  // Partitions and rewrites `graph`. With `optimized` false, no two values share memory, and the bodies of branches and
  // loops are not rewritten. The inputs from `first_state` on stay from run to run.
  Draft(Graph& graph, std::span<Backend* const> backends, const Terms& terms, bool optimized,
        size_t first_state = SIZE_MAX);

  // What a run needs besides its arena: the threads' scratch memory, and a table of its operands.
  int64_t scratch_bytes() const;

  std::vector<Step> steps;
  Workload workload;  // It has a task for each step.
  std::vector<Weight> weights;
  std::vector<Tensor> constants;
  std::vector<Port> ports;
  std::vector<EdgeRecord> edges;  // Only in a dry run.
  Types output_types;
  int64_t task_scratch_pitch = 0;
  int scratch_tasks = 0;
  int64_t table_bytes = 0;
};

}  // namespace dunnock
