// An order of a plan's steps, with a place in the arena for each buffer.
#pragma once

#include "plan/relief.h"

namespace dunnock {

class PlanNotes;

struct Arrangement {
  // Each buffer keeps its memory to itself.
  static Arrangement plain(const Workload& workload);
  // With a `limit` of 0, as small as the means allow. An arrangement that is past any other limit may lack its offsets.
  // `notes` may have the result of the search.
  static Arrangement find(const Workload& workload, Means means, int64_t limit, PlanNotes& notes);
  // What no arrangement can go below.
  static int64_t bound(const Workload& workload);

  Order order;
  std::vector<int64_t> offsets;  // Of the blocks of the order's Lifetimes.
  int64_t bytes = 0;
  int64_t peak_live = 0;
};

}  // namespace dunnock
