#include "formats/control_flow.h"
#include "formats/onnx/heads.h"
#include "ops/attention.h"
#include "ops/constants.h"
#include "ops/indexing.h"

namespace dunnock::onnx {

// Each head keeps a matrix, which decays, is corrected towards each new key and value, and is read by the queries.
Values linear_attention(const Call& n) {
  const int rule = n.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t heads = n.integer("v_num_heads", 0) != 0 ? n.integer("v_num_heads") : n.integer("kv_num_heads");
  const auto per_head = [&](size_t input, int64_t count) {
    return split_heads(cast(n.input(input), DType::f32), count);
  };
  const Value k = repeat_heads(per_head(1, n.integer("kv_num_heads")), heads);
  const Value v = per_head(2, heads);
  const Value q = repeat_heads(per_head(0, n.integer("q_num_heads")), std::max(heads, n.integer("q_num_heads")));
  const Value decay = rule == 0 || rule == 2 ? exp(per_head(4, heads)) : Value();
  const Value rate = rule == 0 || rule == 3 ? per_head(5, n.input(5).dim(-1)) : Value();
  const Value start =
      n.optional(3) ? n.input(3) : full(n.graph(), n.input(0).dtype(), {k.dim(0), heads, k.dim(3), v.dim(3)}, 0);

  const Values results = lower_loop(
      n.lowering(), k.dim(2), {}, {cast(start, DType::f32)}, [&](Lowering& inner, Value index, const Values& before) {
        const auto row = [&](Value x) { return gather(inner.local(x), reshape(index, {1}), 2); };
        const auto column = [&](Value x) { return transpose(row(x), {0, 1, 3, 2}); };
        const Value kept = decay ? before[0] * column(decay) : before[0];
        const Value state = kept + column(k) * (rate ? row(rate) * (row(v) - matmul(row(k), kept)) : row(v));
        const Value read = matmul(row(q), repeat_heads(state, q.dim(1))) * default_scale(n, q.dim(3));
        return Round{
            {state},
            n.wants_output(2) ? Values{squeeze(merge_heads(read), 1), state} : Values{squeeze(merge_heads(read), 1)}};
      });
  require(results.size() > 1, "the inputs do not fit each other");
  const auto by_sample = [](Value x, Value like) { return cast(move_axis(x, 0, 1), like.dtype()); };
  return {by_sample(results[1], n.input(0)), cast(results[0], start.dtype()), by_sample(results.back(), start)};
}

}  // namespace dunnock::onnx
