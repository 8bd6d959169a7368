// Makes one graph serve a whole range of lengths, such as those of a decoder's growing past.
//
// The model is lowered at three lengths, and the graphs are compared node by node. An axis that grows with the length
// keeps the size that it has at the capacity. Its first entries are right, and the rest hold anything, so they are
// masked wherever an operation reads across the axis, unless they are known to be zeros, as those of the inputs have to
// be. Numbers that follow from the length are computed during the run.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// A model as it was lowered for one length, before any pass.
struct LengthSample {
  int64_t length = 0;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Values consulted = {};  // See Lowering::consulted().
};

// At the shortest length, at the next one, and at the capacity.
using LengthSamples = std::array<LengthSample, 3>;

// Builds the graph at the capacity, with the length as a last input, in the empty `result`. Returns the axis of each
// output that grows, or -1. Throws Unsupported if the model does not allow it, or if the padding would be costly.
std::vector<int> with_run_time_length(const LengthSamples& samples, Graph& result);

}  // namespace dunnock
