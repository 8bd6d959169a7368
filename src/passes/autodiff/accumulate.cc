// Sums of gradients. An unrolled loop gives one for each round, and those are joined rather than added.
#include <map>

#include "eval/known.h"
#include "ops/constants.h"
#include "ops/gradients.h"
#include "ops/movement.h"
#include "passes/autodiff/rule.h"
#include "passes/pattern.h"

namespace dunnock::autodiff {
namespace {

// The one axis along which `value` is something padded with zeros, or -1.
int padded_axis(Value value) {
  const auto* op = produced_by<Pad>(value);
  if (op == nullptr || op->mode != PadMode::constant || scalar_of(operand(value, 1)) != 0) return -1;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (operand(value).shape().with(axis, value.dim(axis)) == value.shape()) return axis;
  }
  return -1;
}

// Replaces the gradients of slices of one axis by their concatenation, as far as they do not overlap.
void join_slices(Values& parts, int axis) {
  std::multimap<int64_t, Value> by_start;
  for (const Value part : parts) {
    if (padded_axis(part) == axis) by_start.emplace(produced_by<Pad>(part)->before[axis], part);
  }
  if (by_start.size() < 2) return;
  const Value whole = parts[0];
  std::erase_if(parts, [&](Value part) { return padded_axis(part) == axis; });
  Values pieces;
  int64_t end = 0;
  const auto fill_to = [&](int64_t start) {
    if (start > end) pieces.push_back(full(whole.graph(), whole.dtype(), whole.shape().with(axis, start - end), 0));
  };
  for (const auto& [start, part] : by_start) {
    if (start < end) {
      parts.push_back(part);
      continue;
    }
    fill_to(start);
    end = start + pieces.emplace_back(operand(part)).dim(axis);
  }
  fill_to(whole.dim(axis));
  parts.push_back(concat(pieces, axis));
}

// A sum of products with the same weights is one product with more rows.
void join_products(Values& parts) {
  const auto is_product = [](Value part) { return produced_by<WeightGradient>(part) && part.rank() == 2; };
  if (std::ranges::count_if(parts, is_product) < 3) return;
  Values sides[2];
  for (const Value part : parts) {
    for (int side = 0; side < 2 && is_product(part); ++side) sides[side].push_back(operand(part, side));
  }
  std::erase_if(parts, is_product);
  parts.push_back(outer_product_sum(concat(sides[0], 0), concat(sides[1], 0)));
}

}  // namespace

Value accumulate(Values parts) {
  for (int axis = 0; axis < parts[0].rank(); ++axis) join_slices(parts, axis);
  join_products(parts);
  Value sum = parts[0];
  for (const Value part : std::span(parts).subspan(1)) sum = part + sum;
  return sum;
}

}  // namespace dunnock::autodiff
