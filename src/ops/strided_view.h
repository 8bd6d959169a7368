// Which element of a dense source each element of a reshaped, transposed, sliced or broadcast tensor is.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

// Nested loops that visit the source in the result's row-major order. A reshape leaves them as they are, so any
// chain of these ops is one strided copy, unless an op cuts across a loop.
struct StridedView {
  struct Loop {
    int64_t count;
    int64_t stride;
    bool operator==(const Loop&) const = default;
  };

  // The whole source, in order.
  static StridedView whole(int64_t elements);
  // Nothing if loops cannot express this chain of views.
  static std::optional<StridedView> through(Value source, const Nodes& views);

  // This view followed by `node`, or nothing if loops cannot express that.
  std::optional<StridedView> then(const Node& node) const;
  // The loops of each axis when the result has this shape, or nothing if an axis ends inside a loop.
  std::optional<std::vector<std::vector<Loop>>> by_axis(const Shape& shape) const;
  bool is_contiguous() const { return loops.empty() || (loops.size() == 1 && loops[0].stride == 1); }

  int64_t offset = 0;
  std::vector<Loop> loops;  // Outermost first. None has a count of 1, and neighbours are merged where they can be.
};

// True for reshape, transpose, slice and broadcast.
bool is_view(const Node& node);

}  // namespace dunnock
