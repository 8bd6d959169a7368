#include "ops/attention.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/elementwise.h"

namespace dunnock {

Value split_heads(Value x, int64_t heads) {
  require(x.rank() == 3 && heads > 0 && x.dim(2) % heads == 0, "{} does not split into {} heads", x.shape(), heads);
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

Value merge_heads(Value x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Types Attention::infer(Inputs inputs) const {
  const Value q = inputs[0];
  const Value k = inputs[1];
  const Value v = inputs[2];
  for (const Value x : {q, k, v}) {
    require(x.rank() == 3 && is_float(x.dtype()) && x.dtype() == q.dtype() && heads > 0 && x.dim(2) % heads == 0,
            "{} does not fit attention with {} heads", x.type(), heads);
  }
  require(k.dim(0) == q.dim(0) && v.dim(0) == q.dim(0) && k.dim(2) == q.dim(2) && v.dim(1) == k.dim(1),
          "queries {}, keys {} and values {} do not fit each other", q.shape(), k.shape(), v.shape());
  if (inputs.size() > 3) {
    const Shape scores = {q.dim(0), heads, q.dim(1), k.dim(1)};
    const Value mask = inputs[3];
    require(mask.dtype() == q.dtype() && mask.rank() == 4 && broadcast_shapes(mask.shape(), scores) == scores,
            "a mask of type {} does not fit scores of shape {}", mask.type(), scores);
  }
  return {{q.dtype(), {q.dim(0), q.dim(1), v.dim(2)}}};
}

Value attention_weights(const AttentionAttributes& op, Inputs inputs) {
  const Value keys = transpose(split_heads(inputs[1], op.heads), {0, 1, 3, 2});
  Value scores = matmul(split_heads(inputs[0], op.heads), keys) * op.scale;
  if (inputs.size() > 3) scores = scores + inputs[3];
  const Value weights = softmax(scores);
  return op.zero_nan ? select(is_nan(weights), scalar_like(weights, 0), weights) : weights;
}

Values Attention::decompose(Inputs inputs) const {
  return {merge_heads(matmul(attention_weights(*this, inputs), split_heads(inputs[2], heads)))};
}

Value attention(Value q, Value k, Value v, int64_t heads, float scale, Value mask) {
  return apply<Attention>({heads, scale}, {q, k, v, mask ? reshape(mask, with_rank(mask.shape(), 4)) : mask});
}

}  // namespace dunnock
