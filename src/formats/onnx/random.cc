// Operators that draw random numbers.
#include "formats/onnx/operator.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace dunnock::onnx {
namespace {

Value typed(const Call& n, Value x, DType fallback) {
  return cast(x, n.has("dtype") ? dtype_for(n.integer("dtype")) : fallback);
}

// The "Like" forms take their shape and their default type from an input.
template <bool kNormal>
Value draw(const Call& n) {
  const Value like = n.optional(0);
  const Value x = n.random(like ? like.shape() : n.dims("shape"), kNormal);
  const float low = n.real(kNormal ? "mean" : "low", 0);
  return typed(n, x * (kNormal ? n.real("scale", 1) : n.real("high", 1) - low) + low, like ? like.dtype() : DType::f32);
}

Value bernoulli(const Call& n) {
  const Value p = n.input(0);
  return typed(n, less(n.random(p.shape(), false), cast(p, DType::f32)), p.dtype());
}

// The largest of the logits plus Gumbel noise is a draw from their softmax.
Value multinomial(const Call& n) {
  const Value logits = unsqueeze(cast(n.input(0), DType::f32), 1);
  const Value noise = -log(-log(n.random(logits.shape().with(1, n.integer("sample_size", 1)), false)));
  return typed(n, squeeze(reduce(ReduceKind::arg_max, logits + noise, {2}), 2), DType::i32);
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", bernoulli, "dtype seed"},
      {"Multinomial", multinomial, "dtype sample_size seed"},
      {"RandomNormal", draw<true>, "dtype mean scale seed shape"},
      {"RandomNormalLike", draw<true>, "dtype mean scale seed"},
      {"RandomUniform", draw<false>, "dtype high low seed shape"},
      {"RandomUniformLike", draw<false>, "dtype high low seed"},
  };
}

}  // namespace dunnock::onnx
