// Operators that work along whole axes.
#include <cmath>

#include "core/axes.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace dunnock::onnx {
namespace {

// clang-format off
Value product(Value x, const Dims& axes) { return reduce(ReduceKind::product, x, axes); }
Value l1(Value x, const Dims& axes) { return reduce_sum(abs(x), axes); }
Value sum_square(Value x, const Dims& axes) { return reduce_sum(square(x), axes); }
Value l2(Value x, const Dims& axes) { return sqrt(sum_square(x, axes)); }
Value log_sum(Value x, const Dims& axes) { return log(reduce_sum(x, axes)); }
// clang-format on

Value log_sum_exp(Value x, const Dims& axes) {
  const Value largest = reduce_max(x, axes);
  const Value shift = select(less(abs(largest), scalar_like(x, INFINITY)), largest, scalar_like(x, 0));
  return log_sum(exp(x - shift), axes) + shift;
}

template <Value (*kFunction)(Value, const Dims&), bool kNeedsFloat = false>
Value reduction(const Call& n) {
  const Value x = n.input(0);
  Dims axes(n.list("axes", 1));
  if (axes.empty() && !n.flag("noop_with_empty_axes")) axes = Dims::iota(x.rank());
  const Value reduced = kFunction(kNeedsFloat && !is_float(x.dtype()) ? cast(x, DType::f64) : x, axes);
  return drop_axes(cast(reduced, x.dtype()), axes, n.flag("keepdims", true));
}

template <ReduceKind kKind>
Value arg_reduction(const Call& n) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", 0);
  const Value index = n.flag("select_last_index")
                          ? static_cast<double>(x.dim(axis) - 1) - reduce(kKind, reverse(x, axis), {axis})
                          : reduce(kKind, x, {axis});
  return drop_axes(index, {axis}, n.flag("keepdims", true));
}

Value hardmax(Value x, int64_t axis) {
  const Value positions = iota(x.graph(), x.dim(axis), normalize_axis(axis, x.rank()), x.rank());
  return cast(equal(positions, reduce(ReduceKind::arg_max, x, {axis})), x.dtype());
}

// Before opset 13 these work on all axes from `axis` on, taken as one.
template <Value (*kFunction)(Value, int64_t)>
Value along_axis(const Call& n) {
  const Value x = n.input(0);
  if (n.opset() >= 13) return kFunction(x, n.integer("axis", -1));
  const int axis = normalize_axis(n.integer("axis", 1), x.rank());
  const Value rows = reshape(x, x.shape().range(0, axis) + Dims{x.shape().product(axis, x.rank())});
  return reshape(kFunction(rows, -1), x.shape());
}

Value lp_normalization(const Call& n) {
  const Value x = n.input(0);
  const int64_t p = n.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const Value norm = (p == 1 ? l1 : l2)(x, {n.integer("axis", -1)});
  return x / select(equal(norm, scalar_like(x, 0)), scalar_like(x, 1), norm);
}

template <CumulativeKind kKind>
Value running(const Call& n) {
  const int64_t axis = n.optional(1) ? n.lowering().known_integer(n.input(1)) : n.integer("axis", 0);
  return cumulative(kKind, n.input(0), axis, n.flag("exclusive"), n.flag("reverse"));
}

Values top(const Call& n) {
  const int64_t count = n.has("k") ? n.integer("k") : n.lowering().known_integer(n.input(1));
  return top_k(n.input(0), count, n.integer("axis", -1), n.flag("largest", true));
}

}  // namespace

Operators reduction_operators() {
  constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", arg_reduction<ReduceKind::arg_max>, "axis keepdims select_last_index"},
      {"ArgMin", arg_reduction<ReduceKind::arg_min>, "axis keepdims select_last_index"},
      {"CumProd", running<CumulativeKind::product>, "exclusive reverse"},
      {"CumSum", running<CumulativeKind::sum>, "exclusive reverse"},
      {"LogCumSumExp", running<CumulativeKind::log_sum_exp>, "axis"},
      {"TopK", top, "axis k largest sorted"},
      {"Hardmax", along_axis<hardmax>, "axis"},
      {"LogSoftmax", along_axis<log_softmax>, "axis"},
      {"LpNormalization", lp_normalization, "axis p"},
      {"ReduceL1", reduction<l1>, kReduce},
      {"ReduceL2", reduction<l2, true>, kReduce},
      {"ReduceLogSum", reduction<log_sum, true>, kReduce},
      {"ReduceLogSumExp", reduction<log_sum_exp, true>, kReduce},
      {"ReduceMax", reduction<reduce_max>, kReduce},
      {"ReduceMean", reduction<reduce_mean>, kReduce},
      {"ReduceMin", reduction<reduce_min>, kReduce},
      {"ReduceProd", reduction<product>, kReduce},
      {"ReduceSum", reduction<reduce_sum>, kReduce},
      {"ReduceSumSquare", reduction<sum_square>, kReduce},
      {"Softmax", along_axis<softmax>, "axis"},
  };
}

}  // namespace dunnock::onnx
