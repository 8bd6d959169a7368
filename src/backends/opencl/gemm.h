// The tiled matrix product behind matmul, convolution and their gradients.
#pragma once

#include <functional>

#include "backends/opencl/renderer.h"

namespace dunnock::opencl {

// For each `batch`: the sum over `k` of a(m, k) * b(k, n).
struct Gemm {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  // Whether an operand is dense along k. Neighbouring work-items load neighbours.
  bool a_runs_along_depth;
  bool b_runs_along_depth;
  bool b_is_half;
  // The first two give the bodies of functions of batch, m or n, and k. The last stores `sum` for batch, m and n.
  std::function<Code(Renderer&)> a;
  std::function<Code(Renderer&)> b;
  std::function<Code(Renderer&)> store;
};

void multiply(Group& group, const Gemm& gemm);

}  // namespace dunnock::opencl
