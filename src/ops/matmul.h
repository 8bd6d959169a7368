// Matrix multiplication.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

struct MatMulAttributes {
  bool transpose_b;
  void fields(auto field) const { field("transpose_b", transpose_b); }
};

// Inputs: a[..., m, k], b[..., k, n] or b[..., n, k], and optionally bias[n]. b is a matrix or has the rank of a,
// and then the leading axes broadcast.
struct MatMul final : OpWith<MatMulAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "matmul"; }
  Types infer(Inputs inputs) const override;
};

// True for one type, and for 8-bit integers of either sign.
bool can_multiply(DType a, DType b);

// Throws unless `bias` is absent or a vector with one entry for each index of the last axis of `result`.
void check_bias(Value bias, const TensorType& result);

}  // namespace dunnock
