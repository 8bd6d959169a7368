// The steps of a plan as the memory planner sees them, and when each buffer is live for an order of them.
#pragma once

#include "core/digest.h"
#include "plan/offsets.h"

namespace dunnock {

struct Task {
  std::vector<int> reads;  // Buffers, as are the next two.
  std::vector<int> writes;
  std::vector<int> overwritable;  // Those whose memory the first of `writes` may take.
  int64_t scratch_bytes = 0;
  double seconds = 0;                  // A rough estimate.
  bool is_repeatable = false;          // It does nothing but fill its buffers, so it may move or run again.
  std::vector<int> expires_with = {};  // The tasks that change an input of the graph which it reads.
};

struct Workload {
  static constexpr int kSeveral = -1;

  Digest identity() const;

  std::vector<Task> tasks;     // In an order that works.
  std::vector<int64_t> bytes;  // Of each buffer, as is the next.
  std::vector<int> writers;
};

struct Action {
  enum class Kind : uint8_t { run, save, restore };

  Kind kind;
  int index;  // Of the task, or of the buffer that goes to storage or comes back.
};

// A task may come more than once. A reader gets what was last written or restored.
using Order = std::vector<Action>;

struct Lifetimes {
  // A buffer, from one computation or restoration to the last use of that.
  struct Copy {
    int buffer;
    int earlier;  // The copy of the same buffer before it, or -1.
    Range steps;
    int block = -1;
  };
  struct Access {
    int step;
    int copy;
  };

  Lifetimes(const Workload& workload, const Order& order);

  std::vector<Copy> copies;         // In the order of their first steps.
  std::vector<int> last_copies;     // For each buffer.
  std::vector<Access> accesses;     // In the order of their steps.
  std::vector<ArenaBuffer> blocks;  // The scratch memory of each step, and then what the copies share out.
};

}  // namespace dunnock
