// Attention, of the default domain and of com.microsoft.
#include "ops/attention.h"

#include <cmath>
#include <utility>

#include "formats/onnx/heads.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/normalize.h"

namespace dunnock::onnx {
namespace {

// Gathers what is added to the scores. All tensors are [batch, heads, length, size].
class Attender {
 public:
  Attender(const Call& n, Value q, Value k, Value v, Value past_k, Value past_v)
      : q(q),
        k(past_k ? concat({past_k, k}, 2) : k),
        v(past_v ? concat({past_v, v}, 2) : v),
        n_(n),
        keys_(iota(n.graph(), this->k.dim(2), 3, 4)),
        first_query_(scalar_like(keys_, past_k ? static_cast<double>(past_k.dim(2)) : 0)) {}

  void add(Value term) { bias_ = bias_ ? bias_ + term : term; }
  void allow(Value mask, double penalty = -INFINITY) { add(select(mask, scalar_like(q, 0), scalar_like(q, penalty))); }
  // For each sample, only the first keys count.
  void limit_keys(Value counts, double penalty = -INFINITY) { allow(less(keys_, per_sample(counts)), penalty); }
  // For each sample, the position of the first query among the keys.
  void place_queries(Value first) { first_query_ = per_sample(first); }

  // A negative reach is unbounded.
  void limit_reach(int64_t back, int64_t ahead) {
    const Value distance = keys_ - (iota(n_.graph(), q.dim(2), 2, 4) + first_query_);
    if (back >= 0) allow(less_equal(-distance, scalar_like(distance, static_cast<double>(back))));
    if (ahead >= 0) allow(less_equal(distance, scalar_like(distance, static_cast<double>(ahead))));
  }

  // The result, the raw scores, the capped ones, the biased ones, and the weights. A row with no key gives zeros.
  Values attend() const {
    const int64_t heads = q.dim(1);
    Values steps = {{}, matmul(q, transpose(repeat_heads(k, heads), {0, 1, 3, 2})) * default_scale(n_, q.dim(3))};
    const float cap = n_.real("softcap", 0);
    steps.push_back(cap > 0 ? tanh(steps.back() / cap) * cap : steps.back());
    steps.push_back(bias_ ? steps.back() + bias_ : steps.back());
    const Value weights = softmax(steps.back());
    steps.push_back(bias_ ? select(is_nan(weights), scalar_like(q, 0), weights) : weights);
    steps[0] = cast(matmul(cast(steps.back(), v.dtype()), repeat_heads(v, heads)), q.dtype());
    return steps;
  }

  const Value q;
  const Value k;  // With the past, as is v.
  const Value v;

 private:
  static Value per_sample(Value numbers) { return along_axis(cast(numbers, DType::i64), 0, 4); }

  const Call& n_;
  Value keys_;
  Value first_query_;
  Value bias_;
};

Values standard_attention(const Call& n) {
  const bool is_packed = n.input(0).rank() == 3;
  const auto heads_of = [&](size_t input, const char* count) {
    return is_packed ? split_heads(n.input(input), n.integer(count)) : n.input(input);
  };
  Attender a(n, heads_of(0, "q_num_heads"), heads_of(1, "kv_num_heads"), heads_of(2, "kv_num_heads"), n.optional(4),
             n.optional(5));
  if (Value mask = n.optional(3)) {
    if (mask.dtype() == DType::boolean) mask = select(mask, scalar_like(a.q, 0), scalar_like(a.q, -INFINITY));
    const Dims none = Dims::filled(mask.rank(), 0);
    const int64_t missing = mask.dim(-1) == 1 && n.opset() < 24 ? 0 : a.k.dim(2) - mask.dim(-1);
    a.add(pad(cast(mask, a.q.dtype()), none, none.with(mask.rank() - 1, missing), PadMode::constant,
              scalar_like(a.q, -INFINITY)));
  }
  if (n.optional(6)) {
    a.limit_keys(n.input(6));
    a.place_queries(n.input(6) - static_cast<double>(a.q.dim(2)));
  }
  a.limit_reach(n.integer("left_window_size", -1), n.flag("is_causal") ? 0 : n.integer("right_window_size", -1));
  const Values steps = a.attend();
  const int64_t shown = n.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown < 4, "qk_matmul_output_mode cannot be {}", shown);
  return {is_packed ? merge_heads(steps[0]) : steps[0], a.k, a.v, steps[shown + 1]};
}

// The padding mask of com.microsoft: a length for each sample, or a 1 for each key that counts.
void apply_padding_mask(const Call& n, Attender& a, Value mask, Value bias) {
  const double penalty = n.real("mask_filter_value", -10000);
  if (bias) a.add(bias);
  if (n.flag("unidirectional")) a.limit_reach(-1, 0);
  if (!mask) return;
  if (mask.rank() == 1 && mask.dim(0) == a.q.dim(0)) return a.limit_keys(mask, penalty);
  if (mask.rank() != 2 && mask.rank() != 3) unsupported("a mask of shape {} is not supported", mask.shape());
  a.allow(cast(reshape(mask, {mask.dim(0), 1, -1, mask.dim(-1)}), DType::boolean), penalty);
}

Values projected_attention(const Call& n) {
  Value all = matmul(n.input(0), n.input(1));
  if (n.optional(2)) all = all + n.input(2);
  const Values parts =
      n.has("qkv_hidden_sizes") ? split(all, -1, n.dims("qkv_hidden_sizes")) : split_evenly(all, -1, 3);
  require(parts.size() == 3, "qkv_hidden_sizes must have three entries");
  const auto part = [&](int i) { return split_heads(parts[i], n.integer("num_heads")); };
  const auto past = [&](int i) { return n.optional(4) ? take(n.input(4), 0, i) : Value(); };
  Attender a(n, part(0), part(1), part(2), past(0), past(1));
  apply_padding_mask(n, a, n.optional(3), n.optional(5));
  return {merge_heads(a.attend()[0]), n.wants_output(1) ? stack({a.k, a.v}, 0) : Value()};
}

Values multi_head_attention(const Call& n) {
  if (n.optional(8) || !n.optional(2)) unsupported("packed inputs and shared cache buffers are not supported");
  int64_t used = 0;
  const auto part = [&](size_t i) {
    Value x = n.input(i);
    if (x.rank() == 4) return x;
    if (n.optional(3)) x = x + slice(n.input(3), 0, std::exchange(used, used + x.dim(-1)), x.dim(-1));
    return split_heads(x, n.integer("num_heads"));
  };
  const Values parts = {part(0), part(1), part(2)};
  Attender a(n, parts[0], parts[1], parts[2], n.optional(6), n.optional(7));
  apply_padding_mask(n, a, n.optional(4), n.optional(5));
  return {merge_heads(a.attend()[0]), a.k, a.v};
}

// Input 5 has the position of each sample's last key. The new keys follow the past, which must hold no padding.
Values grouped_query_attention(const Call& n) {
  const int64_t heads = n.integer("num_heads");
  const int64_t shared = n.integer("kv_num_heads");
  require(heads > 0 && shared > 0 && std::max(heads, shared) <= n.input(0).dim(-1),
          "the numbers of heads do not fit the input");
  if (n.optional(11) || n.flag("smooth_softmax")) unsupported("attention sinks are not supported");
  for (size_t i = 12; i < n.inputs().size(); ++i) {
    if (n.optional(i)) unsupported("input {} is not supported", i);
  }
  Values parts = n.optional(1) ? Values{split_heads(n.input(0), heads), split_heads(n.input(1), shared),
                                        split_heads(n.input(2), shared)}
                               : split(split_heads(n.input(0), heads + 2 * shared), 1, Dims{heads, shared, shared});
  const int64_t length = parts[0].dim(2);
  const int64_t past = n.optional(3) ? n.input(3).dim(2) : 0;
  const int64_t total = n.lowering().known_integer(n.input(6));
  if (total != past + length) unsupported("a cache buffer that is longer than the past is not supported");
  const Value positions = n.optional(9) ? n.input(9) : iota(n.graph(), length, 1, 2) + static_cast<double>(past);
  for (int i = 0; i < 2 && n.flag("do_rotary"); ++i) {
    parts[i] = rotate(parts[i], gather(n.input(7), positions, 0), gather(n.input(8), positions, 0),
                      n.flag("rotary_interleaved"));
  }
  Attender a(n, parts[0], parts[1], parts[2], n.optional(3), n.optional(4));
  a.limit_keys(n.input(5) + 1);
  const int64_t window = n.integer("local_window_size", -1);
  a.limit_reach(window > 0 ? window - 1 : -1, 0);
  if (n.optional(10)) a.add(n.input(10));
  return {merge_heads(a.attend()[0]), a.k, a.v};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", standard_attention,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
       "softmax_precision"},
      {"LinearAttention", linear_attention, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
      {"RotaryEmbedding", [](const Call& n) { return rotary_embedding(n, false); },
       "interleaved num_heads rotary_embedding_dim"},
      {"com.microsoft.Attention", projected_attention,
       "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional"},
      {"com.microsoft.GroupQueryAttention", grouped_query_attention,
       "do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax softcap"},
      {"com.microsoft.MultiHeadAttention", multi_head_attention, "mask_filter_value num_heads scale unidirectional"},
      {"com.microsoft.RotaryEmbedding", [](const Call& n) { return rotary_embedding(n, true); },
       "interleaved num_heads rotary_embedding_dim"},
  };
}

}  // namespace dunnock::onnx
