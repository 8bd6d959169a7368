// What the operators of attention do to their heads, which are [batch, heads, length, size].
#pragma once

#include "formats/onnx/operator.h"

namespace dunnock::onnx {

// Repeats each head in place, up to `heads`.
Value repeat_heads(Value x, int64_t heads);
float default_scale(const Call& n, int64_t size);
// Rotates pairs among the first entries of each head. The tables are [batch or 1, length, pairs].
Value rotate(Value x, Value cosines, Value sines, bool interleaved);

// com.microsoft puts the positions before the tables, and lets one position stand for a run of them.
Value rotary_embedding(const Call& n, bool is_microsoft);
Values linear_attention(const Call& n);

}  // namespace dunnock::onnx
