// An order of a plan's steps, with a place in the arena for each buffer.
#pragma once

#include "plan/relief.h"

namespace dunnock {

class WeightStore;

struct Arrangement {
  // Each buffer keeps its memory to itself.
  static Arrangement plain(const Workload& workload);
  // Within `limit` if the means allow, and otherwise as small as they do. With Means::reorder that is always the aim.
  // `store` remembers the result of a long search.
  static Arrangement find(const Workload& workload, Means means, int64_t limit, WeightStore& store);
  // What no arrangement can go below.
  static int64_t bound(const Workload& workload);

  Order order;
  std::vector<int64_t> offsets;  // Of the blocks of the order's Lifetimes.
  int64_t bytes = 0;
  int64_t peak_live = 0;
};

}  // namespace dunnock
