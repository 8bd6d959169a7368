// Scaled dot-product attention.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

struct AttentionAttributes {
  int64_t heads;
  float scale;
  bool zero_nan = false;  // Weights that are NaN, as in a row that is wholly masked, become 0.

  void fields(auto field) const {
    field("heads", heads);
    field("scale", scale);
    field("zero_nan", zero_nan);
  }
};

// Inputs: q, k and v as [batch, length, heads * size], and optionally a rank-4 mask that is added to the scores.
struct Attention final : OpWith<AttentionAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "attention"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// softmax(scale * q k' + mask) as [batch, heads, queries, keys], from the inputs of Attention.
Value attention_weights(const AttentionAttributes& op, Inputs inputs);
// [batch, length, heads * size] to [batch, heads, length, size], and back.
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

}  // namespace dunnock
