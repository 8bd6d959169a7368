// The gradients of the ops that move, pick and resample elements.
#include "ops/movement.h"

#include <utility>
#include "core/axes.h"
#include "core/element.h"
#include "eval/known.h"
#include "ops/constants.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/resize.h"
#include "passes/autodiff/rule.h"

namespace dunnock::autodiff {
namespace {

// Adds each entry of `axis` to the place that its index names, on an axis of this length.
Value scatter_back(Value dy, Value indices, int axis, int64_t length) {
  const Value rows = move_axis(dy, axis, 0);
  const Value zeros = full(dy.graph(), dy.dtype(), rows.shape().with(0, length), 0);
  return move_axis(scatter_nd(zeros, unsqueeze(indices, 1), rows, BinaryKind::add), 0, axis);
}

// The same for known places. If none comes twice, it is a gather.
Value scatter_back(Value dy, const std::vector<int64_t>& places, int axis, int64_t length) {
  const int64_t count = std::ssize(places);
  std::vector<int64_t> sources(length, count);
  for (int64_t i = 0; i < count; ++i) {
    if (std::exchange(sources[checked_index(places[i], length)], i) != count)
      return scatter_back(dy, index_vector(dy.graph(), places), axis, length);
  }
  return gather(with_length(dy, axis, count < length ? count + 1 : count), index_vector(dy.graph(), sources), axis);
}

Value of_reshape(const Reshape&, const Backward& b) {
  return reshape(b.dy(), b.x().shape());
}

Value of_broadcast(const Broadcast&, const Backward& b) {
  return b.dy();
}

Value of_transpose(const Transpose& op, const Backward& b) {
  return transpose(b.dy(), inverse_permutation(op.order));
}

Value of_slice(const Slice& op, const Backward& b) {
  Value dx = b.dy();
  Dims before = Dims::filled(dx.rank(), 0);
  Dims after = before;
  for (int axis = 0; axis < dx.rank(); ++axis) {
    const int64_t length = b.x().dim(axis);
    if (std::abs(op.step[axis]) > 1 && dx.dim(axis) > 1) {
      std::vector<int64_t> places;
      for (int64_t i = 0; i < op.shape[axis]; ++i) places.push_back(op.start[axis] + i * op.step[axis]);
      dx = scatter_back(dx, places, axis, length);
      continue;
    }
    if (op.step[axis] < 0) dx = reverse(dx, axis);
    before[axis] = op.start[axis] - (op.step[axis] < 0 ? op.shape[axis] - 1 : 0);
    after[axis] = length - before[axis] - op.shape[axis];
  }
  return pad(dx, before, after);
}

Values of_concat(const Concat& op, const Backward& b) {
  std::vector<int64_t> sizes;
  for (const Value part : b.node.inputs()) sizes.push_back(part.dim(op.axis));
  return split(b.dy(), op.axis, sizes);
}

Values of_pad(const Pad& op, const Backward& b) {
  Value dx = b.dy();
  for (int axis = 0; axis < dx.rank(); ++axis) {
    const int64_t length = b.x().dim(axis);
    if (op.mode == PadMode::constant || dx.dim(axis) == length) {
      dx = slice(dx, axis, op.before[axis], length);
      continue;
    }
    std::vector<int64_t> places;
    for (int64_t i = 0; i < dx.dim(axis); ++i) places.push_back(padded_index(i - op.before[axis], length, op.mode));
    dx = scatter_back(dx, places, axis, length);
  }
  const auto total = [](Value x) { return reshape(reduce_sum(x, Dims::iota(x.rank())), {}); };
  return {dx, b.wanted[1] && op.mode == PadMode::constant ? total(b.dy()) - total(dx) : Value()};
}

Value of_gather(const Gather& op, const Backward& b) {
  const int64_t length = b.x().dim(op.axis);
  return is_constant(b.x(1)) ? scatter_back(b.dy(), numbers_of<int64_t>(b.x(1)), op.axis, length)
                             : scatter_back(b.dy(), b.x(1), op.axis, length);
}

Values of_scatter(const Scatter& op, const Backward& b) {
  const auto picked = [&](Value rows) { return gather(rows, b.x(1), 0); };
  const auto scattered = [&](ScatterAttributes how, Value rows, Value updates) {
    return apply<Scatter>(how, {rows, b.x(1), updates});
  };
  if (op.replaces) return {scattered(op, b.dy(), zero_gradient(b.x(2))), {}, picked(b.dy())};
  if (op.kind == BinaryKind::add) return {b.dy(), {}, picked(b.dy())};
  if (op.kind == BinaryKind::mul) return {scattered(op, b.dy(), b.x(2)), {}, picked(b.dy() * b.y()) / b.x(2)};
  // All that equal the result share its gradient.
  const Value kept = cast(equal(b.x(0), b.y()), b.dy().dtype());
  const Value won = cast(equal(b.x(2), picked(b.y())), b.dy().dtype());
  const Value share = b.dy() / scattered({false, BinaryKind::add}, kept, won);
  return {share * kept, {}, picked(share) * won};
}

// Each input gets a tap for each output that read it, filled up with weights of 0.
Taps transposed_taps(const Taps& taps, int64_t inputs) {
  std::vector<std::vector<int64_t>> readers(inputs);
  for (int64_t i = 0; i < std::ssize(taps.indices); ++i) {
    if (taps.weights.empty() || taps.weights[i] != 0) readers[taps.indices[i]].push_back(i);
  }
  Taps result = {std::max<int64_t>(std::ssize(std::ranges::max(readers, {}, &std::vector<int64_t>::size)), 2)};
  for (const std::vector<int64_t>& own : readers) {
    for (int64_t i = 0; i < result.per_output; ++i) {
      const bool is_real = i < std::ssize(own);
      result.indices.push_back(is_real                  ? static_cast<int32_t>(own[i] / taps.per_output)
                               : result.indices.empty() ? 0
                                                        : result.indices.back());
      result.weights.push_back(!is_real ? 0 : taps.weights.empty() ? 1 : taps.weights[own[i]]);
    }
  }
  return result;
}

Value of_resize(const Resize& op, const Backward& b) {
  Resize::AxisTaps all = op.taps;
  for (int axis = 0; axis < b.x().rank(); ++axis) {
    if (all[axis]) all[axis] = std::make_shared<Taps>(transposed_taps(*all[axis], b.x().dim(axis)));
  }
  return apply<Resize>(all, {b.dy()});
}

Value of_roi_align(const RoiAlign& op, const Backward& b) {
  return apply<RoiAlignGradient>(op, {b.x(0), b.x(1), b.x(2), b.dy()});
}

}  // namespace

Rules movement_rules() {
  return {rule<Reshape, of_reshape>(),   rule<Broadcast, of_broadcast>(), rule<Transpose, of_transpose>(),
          rule<Slice, of_slice>(),       rule<Concat, of_concat>(),       rule<Pad, of_pad>(),
          rule<Gather, of_gather>(),     rule<Scatter, of_scatter>(),     rule<Resize, of_resize>(),
          rule<RoiAlign, of_roi_align>()};
}

}  // namespace dunnock::autodiff
