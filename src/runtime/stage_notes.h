// A stage is one plan of a run, and most runs have only one. Where a shape or a branch depends on data, a stage ends
// with that value as its first output, and all its outputs become further inputs of the stages after it.
#pragma once

#include <memory>
#include <vector>

namespace dunnock {

// What belongs to a stage's graph.
struct StageNotes {
  // A value of the lowered graph, which has the same node ids each time that it is lowered.
  struct Place {
    int node;
    int output;
  };

  bool is_last = true;
  std::vector<Place> kept = {};              // What the outputs of this stage and of those before it stand for.
  std::shared_ptr<const void> origins = {};  // Owns the names of its nodes, if it came from the cache.
};

}  // namespace dunnock
