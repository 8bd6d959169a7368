#include "ops/matmul.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/quantize.h"

namespace dunnock {

bool can_multiply(DType a, DType b) {
  return a == b || (is_byte(a) && is_byte(b));
}

void check_bias(Value bias, const TensorType& result) {
  if (!bias) return;
  require(bias.dtype() == result.dtype && bias.shape() == Shape{result.shape.back()},
          "a bias of type {} does not fit {} outputs of type {}", bias.type(), result.shape.back(), result.dtype);
}

Types MatMul::infer(Inputs inputs) const {
  const Value a = inputs[0];
  const Value b = inputs[1];
  const bool ranks_fit = a.rank() >= 2 && (b.rank() == 2 || b.rank() == a.rank());
  require(ranks_fit && can_multiply(a.dtype(), b.dtype()) && a.dim(-1) == b.dim(transpose_b ? -1 : -2),
          "cannot multiply {} by {}{}", a.type(), b.type(), transpose_b ? " transposed" : "");
  const Shape batch = broadcast_shapes(a.shape().range(0, a.rank() - 2), b.shape().range(0, b.rank() - 2));
  const TensorType result = {a.dtype(), batch + Dims{a.dim(-2), b.dim(transpose_b ? -2 : -1)}};
  check_bias(inputs.size() > 2 ? inputs[2] : Value(), result);
  return {result};
}

Value matmul(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0, "cannot multiply {} by {}", a.type(), b.type());
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  const int rank = std::max(a.rank(), b.rank());
  const bool one_matrix = b.shape().product(0, b.rank() - 2) == 1;
  const Shape b_shape = one_matrix ? Shape{b.dim(-2), b.dim(-1)} : with_rank(b.shape(), rank);
  return apply<MatMul>({false}, {reshape(a, with_rank(a.shape(), rank)), reshape(b, b_shape)});
}

Value dense(Value x, Value weights, Value bias) {
  require(weights.rank() == 2, "the weights must be a matrix, not {}", weights.type());
  if (x.rank() == 1) return squeeze(dense(unsqueeze(x, 0), weights, bias), 0);
  return apply<MatMul>({true}, {x, weights, bias});
}

}  // namespace dunnock
