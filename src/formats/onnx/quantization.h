// QuantizeLinear and DequantizeLinear, which every other quantised operator is lowered through.
#pragma once

#include "formats/onnx/operator.h"

namespace dunnock::onnx {

// Which entries share a scale, if there are several: one index of the axis, or a block of that many.
struct ScaleLayout {
  int64_t axis = 1;
  int64_t block = 0;
};

// The fp32 values of input `first`, whose scale and optional zero point follow it.
Value real_input(const Call& n, size_t first, ScaleLayout layout = {});

// Quantises by input `scale` and the optional zero point after it, whose type wins over `dtype`.
Value stored_output(const Call& n, Value real, size_t scale, DType dtype, ScaleLayout layout = {});

// int32 sums of products. A vector of zero points has an entry for each row of a, or for each column of b.
Value integer_matmul(Value a, Value a_zero, Value b, Value b_zero);

}  // namespace dunnock::onnx
