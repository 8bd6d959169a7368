#include "core/axes.h"
#include "graph/rewrite.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/window.h"
#include "passes/common_convolutions.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// From this size on, two passes of one axis each are faster than one over the whole window.
constexpr int64_t kSeparatedPoolSize = 4;

// The part of a 2-D pool that works along one axis.
PoolAttributes pool_along(PoolAttributes op, int axis) {
  const int other = 1 - axis;
  op.window.size[other] = op.window.stride[other] = op.window.dilation[other] = 1;
  op.window.pad_before[other] = op.window.pad_after[other] = op.overhang[other] = 0;
  return op;
}

Value common_pool(const Node& node, const PoolAttributes& op) {
  const Value x = node.input(0);
  const int spatial = x.rank() - 2;
  const Dims& size = op.window.size;
  if (size == spatial_dims(x.shape()) && is_unpadded(op.window) && op.window.dilation.product() == 1) {
    const ReduceKind kind = op.kind == PoolKind::max   ? ReduceKind::max
                            : op.kind == PoolKind::sum ? ReduceKind::sum
                                                       : ReduceKind::mean;
    return reduce(kind, x, Dims::iota(spatial + 1).range(1, spatial + 1));
  }
  if (spatial == 2 && std::ranges::min(size) >= kSeparatedPoolSize && op.window.stride.product() == 1) {
    return apply<Pool>(pool_along(op, 0), {apply<Pool>(pool_along(op, 1), {x})});
  }
  if (spatial <= 2 && !is_one_row(x, op.window)) return {};
  // Pooling is separable: first within each plane, and then across the planes.
  const PoolAttributes within = {op.kind, without_axis(op.window, 0), op.overhang.range(1, spatial)};
  const Value planes = apply<Pool>(within, {reshape(x, Dims{-1} + x.shape().range(2, x.rank()))});
  if (spatial == 2) return unsqueeze(planes, 1);
  PoolAttributes across = op;
  for (int axis = spatial - 1; axis > 0; --axis) across.window = without_axis(across.window, axis);
  across.overhang = {op.overhang[0]};
  return reshape(apply<Pool>(across, {reshape(planes, {x.dim(0), x.dim(1), -1})}), node.output().shape());
}

// Axes that are not neighbours are reduced a run at a time.
Value common_reduce(const Node& node, const Reduce& op) {
  const int count = op.axes.size();
  if (are_neighbours(op.axes) || node.output().dtype() != DType::f32) return {};
  Value y = node.input(0);
  for (int last = count, first = count - 1; first >= 0; --first) {
    if (first > 0 && op.axes[first - 1] == op.axes[first] - 1) continue;
    y = reduce(op.kind, y, op.axes.range(first, last));
    last = first;
  }
  return y;
}

// Any resize becomes one or more over the two middle axes of a rank-4 tensor.
Value common_resize(const Node& node, const Resize& op) {
  Value y = node.input(0);
  // Planes that grow taller are widened first, since their rows blend in whole vectors and their pixels do not.
  const auto is_pair = [&](int last) {
    return last > 0 && op.taps[last] && op.taps[last - 1] &&
           (is_byte(y.dtype()) || y.shape().product(last + 1, y.rank()) > 1 ||
            op.taps[last - 1]->outputs() < y.dim(last - 1));
  };
  const bool is_common = y.rank() == 4 && !op.taps[0] && !op.taps[3] && (!op.taps[1] || !op.taps[2] || is_pair(2));
  if ((y.dtype() != DType::f32 && !is_byte(y.dtype())) || is_common) return {};
  for (int end = y.rank(); end > 0; --end) {
    if (!op.taps[end - 1]) continue;
    const bool pair = is_pair(end - 1);
    const int axis = end - (pair ? 2 : 1);
    const Shape& shape = y.shape();
    const Dims image = pair ? Dims{shape.product(0, axis), shape[axis], shape[axis + 1]}
                            : Dims{1, shape.product(0, axis), shape[axis]};
    const Resize::AxisTaps taps = {nullptr, pair ? op.taps[axis] : nullptr, op.taps[end - 1], nullptr};
    const Value resized = apply<Resize>(taps, {reshape(y, image + Dims{-1})});
    y = reshape(resized, shape.range(0, axis) + node.output().shape().range(axis, shape.size()));
    end = axis + 1;
  }
  return y;
}

Value reduce_form(Node& node) {
  const Value x = node.input(0);
  if (x.elements() == 0 || node.output().elements() == 0) return {};
  if (const auto* op = node.as<Pool>()) return common_pool(node, *op);
  if (const auto* op = node.as<Reduce>()) return common_reduce(node, *op);
  if (const auto* op = node.as<Resize>()) return common_resize(node, *op);
  return common_convolution(node);
}

}  // namespace

bool reduce_to_common_forms(Graph& graph) {
  return rewrite_nodes(graph, reduce_form);
}

}  // namespace dunnock
