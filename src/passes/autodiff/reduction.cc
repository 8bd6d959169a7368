// The gradients of reductions, and of the norms that are built on them.
#include "core/axes.h"
#include "ops/gradients.h"
#include "ops/reduce.h"
#include "passes/autodiff/rule.h"

namespace dunnock::autodiff {
namespace {

// The product of all the other entries, which may be zeros.
Value product_of_others(Value x, const Dims& axes) {
  const Value is_zero = cast(equal(x, scalar_like(x, 0)), x.dtype());
  const Value rest = reduce(ReduceKind::product, x + is_zero, axes) / (x + is_zero);
  return select(equal(reduce_sum(is_zero, axes), is_zero), rest, scalar_like(x, 0));
}

Value of_reduce(const Reduce& op, const Backward& b) {
  if (op.kind == ReduceKind::sum) return b.dy();
  if (op.kind == ReduceKind::mean) return b.dy() / static_cast<double>(permute(b.x().shape(), op.axes).product());
  if (op.kind == ReduceKind::product) return b.dy() * product_of_others(b.x(), op.axes);
  const Value won = cast(equal(b.x(), b.y()), b.dy().dtype());
  return won * (b.dy() / reduce_sum(won, op.axes));
}

Value of_cumulative(const Cumulative& op, const Backward& b) {
  const auto from_here_on = [&](Value x) { return cumulative(CumulativeKind::sum, x, op.axis, false, true); };
  const Value x = b.x();
  if (op.kind == CumulativeKind::sum) return from_here_on(b.dy());
  if (op.kind == CumulativeKind::log_sum_exp) {
    const Value top = reduce_max(x, {op.axis});
    return exp(x - top) * from_here_on(b.dy() * exp(top - b.y()));
  }
  // The first zero has the gradient of a one in its place, and what follows it has none.
  const Value is_zero = cast(equal(x, scalar_like(x, 0)), x.dtype());
  const Value is_first = is_zero * cast(equal(cumulative(CumulativeKind::sum, is_zero, op.axis), is_zero), x.dtype());
  const Value without_it = from_here_on(b.dy() * cumulative(CumulativeKind::product, x + is_first, op.axis));
  return from_here_on(b.dy() * b.y()) / (x + is_zero) + is_first * without_it;
}

Value of_softmax(const Softmax& op, const Backward& b) {
  if (op.logarithmic) return b.dy() - exp(b.y()) * reduce_sum(b.dy(), {op.axis});
  // Attention tests for the NaN of a row that is all masked, and puts zeros in its place.
  const auto tests_for_nan = [](const Use& use) {
    return use.node->as<Binary>() && use.node->as<Binary>()->kind == BinaryKind::equal &&
           use.node->input(0) == use.node->input(1);
  };
  const Value y = b.y();
  return softmax_gradient(
      b.dy(), std::ranges::any_of(uses_of(y), tests_for_nan) ? select(equal(y, y), y, scalar_like(y, 0)) : y, op.axis);
}

Values of_normalize(const Normalize& op, const Backward& b) {
  const Dims others = without_axes(Dims::iota(b.x().rank()), {op.axis});
  return b.each([&](size_t i) {
    if (i == 0) return apply<NormalizeGradient>(op, {b.dy(), b.x(0), b.x(1)});
    return reshape(reduce_sum(i == 1 ? b.dy() * apply<Normalize>(op, {b.x()}) : b.dy(), others), b.x(i).shape());
  });
}

Value of_moments(const Moments&, const Backward& b) {
  const double share = static_cast<double>(b.y().elements()) / static_cast<double>(b.x().elements());
  return channel_affine(b.x(), b.y(0), b.dy_or_zeros(1) * (2 * share), b.dy_or_zeros(0) * share);
}

}  // namespace

Rules reduction_rules() {
  return {rule<Reduce, of_reduce>(), rule<Cumulative, of_cumulative>(), rule<Softmax, of_softmax>(),
          rule<Normalize, of_normalize>(), rule<Moments, of_moments>()};
}

}  // namespace dunnock::autodiff
