// Predicts the resident memory of a job from the draft of its plan.
#pragma once

#include "dunnock/memory.h"
#include "plan/arrangement.h"
#include "plan/draft.h"

namespace dunnock {

// What a job holds besides its plan.
struct Holdings {
  size_t first_state = SIZE_MAX;    // See Draft.
  std::vector<int64_t> state = {};  // The size of each tensor, whether or not the graph reads it.
  int64_t data = 0;
  int64_t transient = 0;  // The most that it takes between runs, such as for writing a checkpoint.
  int64_t model = 0;      // Weights that are in memory before they are packed.
  int64_t entries = 0;    // Of all parsed forms of the model. See ModelSource.
  bool has_gradients = false;
};

class MemoryModel {
 public:
  // `nodes` were made on the way to the draft. If it `streams`, large weights and state are in storage.
  MemoryModel(const Draft& draft, const Holdings& holdings, int64_t nodes, int threads, bool streams);

  // The largest arena that fits, with all that can be streamed. Negative if there is none.
  int64_t arena_limit(int64_t budget) const;
  // Marks the weights that have to be streamed. Empty unless it streams.
  std::vector<bool> streamed(int64_t budget, int64_t arena_bytes) const;
  // With all that can be streamed.
  int64_t least(int64_t arena_bytes) const;
  MemoryReport report(const Arrangement& arrangement, const std::vector<bool>& streamed) const;

  // What the plan keeps of the program's share.
  int64_t plan_bytes() const { return plan_bytes_; }

 private:
  bool is_large(const Draft::Weight& weight) const;
  int64_t fixed() const { return base_.weights + base_.state + base_.data + base_.program; }

  const Draft& draft_;
  bool streams_;
  MemoryReport base_;  // Without the arena, and with all that can be streamed.
  int64_t loading_;
  int64_t plan_bytes_;
};

// The program's share before there is a plan.
int64_t program_bytes(int threads, int64_t entries);

}  // namespace dunnock
