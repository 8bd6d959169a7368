// What a job takes of the process's resident memory.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace dunnock {

// A prediction, in bytes.
struct MemoryReport {
  int64_t total = 0;

  // These add up to it.
  int64_t weights = 0;  // Packed, as far as they stay in memory.
  int64_t state = 0;    // The same for trained weights and what the optimiser keeps.
  int64_t arena = 0;    // The inner tensors.
  int64_t scratch = 0;  // Of the threads.
  int64_t window = 0;   // For the weights and the state that one step brings in from storage.
  int64_t data = 0;     // Results, variables and prefetched batches.
  int64_t loading = 0;  // What preparing the weights takes beyond the memory of a run.
  int64_t program = 0;  // Dunnock's code and stacks, the parsed model and its plans.

  int64_t peak_live = 0;         // No arena could be smaller.
  int64_t enlarged_weights = 0;  // What Winograd's algorithm adds to the weights.
  int64_t tables = 0;            // Weights of which a run reads only some rows, from the model's file.
  int64_t device = 0;            // Weights and tensors in the memory of other backends, which is not in the total.

  // The means by which it keeps to a budget. The last two are moved in each micro-batch.
  int64_t micro_batches = 1;
  int64_t recomputed_steps = 0;
  int64_t streamed = 0;  // Weights and state.
  int64_t swapped = 0;   // Inner tensors.
};

}  // namespace dunnock
#pragma GCC visibility pop
