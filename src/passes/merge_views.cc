#include <utility>

#include "core/axes.h"
#include "graph/rewrite.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/strided_view.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

using Loop = StridedView::Loop;

constexpr size_t kMaxChain = 8;
constexpr int64_t kMaxGatheredIndices = 4096;
// A chain is replaced only by a cheaper one. Transposes cost most, because they also pin the layout.
constexpr int kReshapeCost = 1;
constexpr int kSelectionCost = 2;
constexpr int kTransposeCost = 4;

int cost_of(const Node& node) {
  return node.as<Reshape>() ? kReshapeCost : node.as<Transpose>() ? kTransposeCost : kSelectionCost;
}

int reshape_cost(const Shape& from, const Shape& to) {
  return from == to ? 0 : kReshapeCost;
}

// The view as a slice or a gather along one axis of the source. Channel shuffles end up here.
Value as_selection(Value source, const StridedView& view, const Shape& shape, int budget) {
  for (int axis = 0; axis < source.rank(); ++axis) {
    const AroundAxis around(source.shape(), axis);
    const int64_t count = shape.product() / (around.outer * around.inner);
    const Shape selected = source.shape().with(axis, count);
    if (selected.product() != shape.product() || kSelectionCost + reshape_cost(selected, shape) >= budget) continue;
    const auto axes = view.by_axis({around.outer, count, around.inner});
    const auto runs_over = [](const std::vector<Loop>& loops, Loop whole) {
      return whole.count == 1 || loops == std::vector{whole};
    };
    if (!axes || !runs_over((*axes)[0], {around.outer, around.length * around.inner}) ||
        !runs_over((*axes)[2], {around.inner, 1})) {
      continue;
    }
    const std::vector<Loop>& loops = (*axes)[1];
    const auto is_whole_step = [&](const Loop& loop) { return loop.stride != 0 && loop.stride % around.inner == 0; };
    if (view.offset % around.inner != 0 || !std::ranges::all_of(loops, is_whole_step)) continue;
    const int64_t start = view.offset / around.inner;
    if (loops.size() <= 1)
      return reshape(slice(source, axis, start, count, loops.empty() ? 1 : loops[0].stride / around.inner), shape);
    if (selected != shape || count > kMaxGatheredIndices) continue;
    std::vector<int64_t> indices = {start};
    for (const Loop& loop : loops) {
      for (const int64_t first : std::exchange(indices, {})) {
        for (int64_t i = 0; i < loop.count; ++i) indices.push_back(first + i * loop.stride / around.inner);
      }
    }
    return gather(source, index_vector(source.graph(), indices), axis);
  }
  return {};
}

// The order that gives the view when `from` is transposed, if there is one.
std::optional<Dims> order_for(const StridedView& view, const Shape& from, const Shape& to) {
  const auto axes = view.by_axis(to);
  if (!axes || from.size() != to.size()) return std::nullopt;
  const Dims strides = row_major_strides(from);
  Dims order;
  for (const std::vector<Loop>& loops : *axes) {
    const auto fits = [&](int axis) {
      return loops.empty() ? from[axis] == 1 : loops == std::vector<Loop>{{from[axis], strides[axis]}};
    };
    int axis = 0;
    while (axis < from.size() && (order.contains(axis) || !fits(axis))) ++axis;
    if (axis == from.size()) return std::nullopt;
    order.push_back(axis);
  }
  return order;
}

Value as_transpose(Value source, const StridedView& view, const Shape& shape, int budget) {
  if (view.offset != 0 || shape.product() != source.elements()) return {};
  if (const std::optional<Dims> order = order_for(view, source.shape(), shape)) {
    return kTransposeCost < budget ? transpose(source, *order) : Value();
  }
  std::vector<Loop> sorted = view.loops;
  std::ranges::sort(sorted, std::greater(), &Loop::stride);
  Shape from;
  Shape to;
  for (size_t i = 0; i < sorted.size(); ++i) {
    from.push_back(sorted[i].count);
    to.push_back(view.loops[i].count);
  }
  const std::optional<Dims> order = order_for(view, from, to);
  if (!order || reshape_cost(source.shape(), from) + kTransposeCost + reshape_cost(to, shape) >= budget) return {};
  return reshape(transpose(reshape(source, from), *order), shape);
}

// chain[0] is the last node, and each later one gives the input of the one before it.
Value merge_chain(std::span<Node* const> chain) {
  const Value source = chain.back()->input(0);
  const Shape& shape = chain[0]->output().shape();
  std::optional<StridedView> view = StridedView::whole(source.elements());
  int budget = 0;
  for (auto node = chain.rbegin(); node != chain.rend() && view; ++node) {
    view = view->then(**node);
    budget += cost_of(**node);
  }
  if (!view || source.elements() == 0) return {};
  if (view->is_contiguous() && shape.product() == source.elements()) {
    return reshape_cost(source.shape(), shape) < budget ? reshape(source, shape) : Value();
  }
  if (chain.size() == 1) return {};
  const Value selection = as_selection(source, *view, shape, budget);
  return selection ? selection : as_transpose(source, *view, shape, budget);
}

// A slice of a gather is a gather with fewer indices.
Value slice_of_gather(const Node& node, const Slice& part) {
  const Value picked = node.input(0);
  const auto* op = produced_by<Gather>(picked);
  if (op == nullptr || !is_constant(operand(picked, 1))) return {};
  const Dims starts = Dims::filled(picked.rank(), 0).with(op->axis, part.start[op->axis]);
  const auto is_slice = [](const Use& use) { return use.node->as<Slice>() != nullptr; };
  if (part.start != starts || part.shape != picked.shape().with(op->axis, part.shape[op->axis]) ||
      !std::ranges::all_of(uses_of(picked), is_slice)) {
    return {};
  }
  const Value indices = slice(operand(picked, 1), 0, starts[op->axis], part.shape[op->axis], part.step[op->axis]);
  return gather(operand(picked), indices, op->axis);
}

// A slice of a slice reads the source directly, even if the first one has other readers.
Value slice_of_slice(const Node& node, const Slice& outer) {
  const auto* inner = produced_by<Slice>(node.input(0));
  if (inner == nullptr) return {};
  SliceAttributes both = outer;
  for (int axis = 0; axis < both.shape.size(); ++axis) {
    both.start[axis] = inner->start[axis] + outer.start[axis] * inner->step[axis];
    both.step[axis] = both.shape[axis] > 1 ? inner->step[axis] * outer.step[axis] : 1;
  }
  return apply<Slice>(both, {operand(node.input(0))});
}

Value merge(Node& node) {
  if (!is_view(node)) return {};
  const Value x = node.input(0);
  if (const auto* inner = produced_by<Transpose>(x); inner != nullptr && node.as<Transpose>()) {
    return transpose(operand(x), permute(inner->order, node.as<Transpose>()->order));
  }
  if (const Value fewer = node.as<Slice>() ? slice_of_gather(node, *node.as<Slice>()) : Value()) return fewer;
  std::array<Node*, kMaxChain> chain = {&node};
  size_t length = 1;
  for (; length < kMaxChain && is_view(chain[length - 1]->input(0).producer()); ++length) {
    chain[length] = &chain[length - 1]->input(0).producer();
  }
  if (length == 1 && node.as<Reshape>()) return {};
  for (; length > 0; --length) {
    if (const Value merged = merge_chain(std::span(chain).first(length))) return merged;
  }
  return node.as<Slice>() ? slice_of_slice(node, *node.as<Slice>()) : Value();
}

}  // namespace

bool merge_views(Graph& graph) {
  return rewrite_nodes(graph, merge);
}

}  // namespace dunnock
