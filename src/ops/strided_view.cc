#include "ops/strided_view.h"

#include "ops/movement.h"

namespace dunnock {
namespace {

using Loop = StridedView::Loop;
using Loops = std::vector<Loop>;

void append(Loops& loops, Loop loop) {
  if (loop.count == 1) return;
  if (!loops.empty() && loops.back().stride == loop.count * loop.stride) {
    loops.back() = {loops.back().count * loop.count, loop.stride};
  } else {
    loops.push_back(loop);
  }
}

// Narrows the loops of an axis of `length` entries to a slice. Returns false if that cuts across them.
bool slice_axis(Loops& loops, int64_t& offset, int64_t length, int64_t start, int64_t count, int64_t step) {
  while (!loops.empty()) {
    Loop& outer = loops.front();
    const int64_t inner = length / outer.count;
    const int64_t last = start + (count - 1) * step;
    offset += start / inner * outer.stride;
    if (inner == 1) {
      outer = {count, outer.stride * step};
      return true;
    }
    if (step == 1 && start % inner == 0 && count % inner == 0) {
      outer.count = count / inner;
      return true;
    }
    if (start / inner != last / inner) return false;
    loops.erase(loops.begin());
    length = inner;
    start %= inner;
  }
  return true;
}

}  // namespace

StridedView StridedView::whole(int64_t elements) {
  StridedView view;
  append(view.loops, {elements, 1});
  return view;
}

std::optional<std::vector<Loops>> StridedView::by_axis(const Shape& shape) const {
  if (shape.contains(0)) return std::nullopt;
  std::vector<Loops> axes(shape.size());
  Loops rest(loops.rbegin(), loops.rend());
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (int64_t wanted = shape[axis]; wanted > 1;) {
      Loop& next = rest.back();
      if (wanted % next.count == 0) {
        wanted /= next.count;
        axes[axis].push_back(next);
        rest.pop_back();
      } else if (next.count % wanted == 0) {
        next.count /= wanted;
        axes[axis].push_back({wanted, next.count * next.stride});
        wanted = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  return axes;
}

std::optional<StridedView> StridedView::through(Value source, const Nodes& views) {
  std::optional<StridedView> view = whole(source.elements());
  for (const Node* node : views) view = view ? view->then(*node) : view;
  return view;
}

std::optional<StridedView> StridedView::then(const Node& node) const {
  if (node.as<Reshape>()) return *this;
  const Shape& from = node.input(0).shape();
  const Shape& to = node.output().shape();
  std::optional<std::vector<Loops>> axes = by_axis(from);
  if (!axes || to.contains(0)) return std::nullopt;
  StridedView result = {offset, {}};
  for (int axis = 0; axis < to.size(); ++axis) {
    const auto* transposed = node.as<Transpose>();
    Loops& own = (*axes)[transposed ? transposed->order[axis] : axis];
    if (const auto* part = node.as<Slice>()) {
      if (!slice_axis(own, result.offset, from[axis], part->start[axis], to[axis], part->step[axis]))
        return std::nullopt;
    } else if (node.as<Broadcast>() && from[axis] == 1) {
      own = {{to[axis], 0}};
    }
    for (const Loop& loop : own) append(result.loops, loop);
  }
  if (std::ssize(result.loops) > Dims::kCapacity) return std::nullopt;
  return result;
}

bool is_view(const Node& node) {
  return node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() || node.as<Broadcast>();
}

}  // namespace dunnock
