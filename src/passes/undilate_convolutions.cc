// The pixels that lie a dilation apart form an image of their own, under a plain filter. As samples of a batch they can
// take Winograd's algorithm, which repays two copies if there are enough channels.
#include "core/integer.h"
#include "graph/rewrite.h"
#include "ops/constants.h"
#include "ops/window.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// For an image. A sequence saves less, and needs twice as many.
constexpr int64_t kMinUndilatedChannels = 32;
// Along an axis, in each of those images.
constexpr int64_t kMinPhaseLength = 7;

bool repays_copies(const Node& node, const Conv& op) {
  const Value x = node.input(0);
  if (op.window.dilation.product() == 1 || op.window.stride.product() > 1 || op.groups > 1 || x.rank() > 4 ||
      x.dtype() != DType::f32 || !is_constant(node.input(1)) || op.window.size[0] < 3 ||
      std::min(x.dim(-1), node.output().dim(-1)) < (x.rank() == 3 ? 2 : 1) * kMinUndilatedChannels || x.elements() == 0)
    return false;
  for (int axis = 0; axis < op.window.size.size(); ++axis) {
    const int64_t step = op.window.dilation[axis];
    if (op.window.pad_before[axis] % step != 0 || (step > 1 && node.output().dim(axis + 1) < kMinPhaseLength * step))
      return false;
  }
  return true;
}

Value undilated(Node& node) {
  const auto* op = node.as<Conv>();
  if (op == nullptr || !repays_copies(node, *op)) return {};
  const Value x = node.input(0);
  const Shape& result = node.output().shape();
  const int axes = x.rank() - 2;
  Window window = op->window;
  Dims added = Dims::filled(x.rank(), 0);
  Shape in_parts = {x.dim(0)};  // Each axis as [rows, phases].
  Shape image = {x.dim(0) * op->window.dilation.product()};
  Shape padded_result = result;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t step = std::exchange(window.dilation[axis], 1);
    const int64_t rows = ceil_div(x.dim(axis + 1), step);
    const int64_t result_rows = ceil_div(result[axis + 1], step);
    window.pad_before[axis] /= step;
    window.pad_after[axis] = result_rows + window.size[axis] - 1 - window.pad_before[axis] - rows;
    added[axis + 1] = rows * step - x.dim(axis + 1);
    in_parts = in_parts + Dims{rows, step};
    image.push_back(rows);
    padded_result[axis + 1] = result_rows * step;
  }
  if (std::ranges::min(window.pad_after) < 0) return {};
  const Value padded = pad(x, Dims::filled(x.rank(), 0), added, PadMode::constant, scalar_like(x, 0));
  const Value phases =
      transpose(reshape(padded, in_parts + Dims{-1}), axes == 1 ? Dims{0, 2, 1, 3} : Dims{0, 2, 4, 1, 3, 5});
  Value y = conv(reshape(phases, image + Dims{-1}), node.input(1), node.input(2), window);
  y = reshape(y, Dims{x.dim(0)} + op->window.dilation + y.shape().range(1, y.rank()));
  y = reshape(transpose(y, axes == 1 ? Dims{0, 2, 1, 3} : Dims{0, 3, 1, 4, 2, 5}), padded_result);
  for (int axis = 1; axis <= axes; ++axis) y = slice(y, axis, 0, result[axis]);
  return y;
}

}  // namespace

bool undilate_convolutions(Graph& graph) {
  return rewrite_nodes(graph, undilated);
}

}  // namespace dunnock
