// Attention that never stores the scores. A work-group takes a few queries of one head through the keys, a chunk at a
// time, and rescales its sums as the largest score grows.
#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

constexpr int64_t kChunk = 32;
constexpr int64_t kQueries = 8;
// With it, the tiles fit the 32 KiB of local memory that every device has.
constexpr int64_t kLargestHead = 160;

constexpr std::string_view kAttentionSource =
    R"(local float queries[$slots][$size], keys[$chunk][$size + 1], scores[$slots][$chunk];
const uint lane = get_local_id(0), slot = get_local_id(1), t = slot * $chunk + lane;
const uint head = get_group_id(0) / $runs % $heads, batch = get_group_id(0) / $runs / $heads;
const uint wanted = get_group_id(0) % $runs * $slots + slot, query = min(wanted, $query_count - 1u);
for (uint d = lane; d < $size; d += $chunk) queries[slot][d] = $q(((batch * $query_count + query) * $heads + head) * $size + d);
float top = -INFINITY, total = 0, sums[$rounds] = {0};
for (uint first = 0; first < $key_count; first += $chunk) {
  const uint count = min($key_count - first, $chunk + 0u), start = (batch * $key_count + first) * $heads + head;
  for (uint e = t; e < count * $size; e += $slots * $chunk) keys[e / $size][e % $size] = $k((start + e / $size * $heads) * $size + e % $size);
  barrier(CLK_LOCAL_MEM_FENCE);
  float score = -INFINITY;
  if (lane < count) {
    score = 0;
    for (uint d = 0; d < $size; ++d) score = fma(queries[slot][d], keys[lane][d], score);
    score = score * $scale$mask;
  }
  scores[slot][lane] = score;
  barrier(CLK_LOCAL_MEM_FENCE);
  const float before = top;
  for (uint j = 0; j < $chunk; ++j) top = fmax(top, scores[slot][j]);
  const float base = top == -INFINITY ? 0 : top, shrink = exp(before - base);
  barrier(CLK_LOCAL_MEM_FENCE);
  scores[slot][lane] = exp(score - base);
  barrier(CLK_LOCAL_MEM_FENCE);
  total *= shrink;
  for (uint j = 0; j < count; ++j) total += scores[slot][j];
  #pragma unroll
  for (uint round = 0; round < $rounds; ++round) {
    const uint d = min(round * $chunk + lane, $value_size - 1u);
    sums[round] *= shrink;
    for (uint j = 0; j < count; ++j) sums[round] = fma(scores[slot][j], $v((start + j * $heads) * $value_size + d), sums[round]);
  }
}
#pragma unroll
for (uint round = 0; round < $rounds; ++round) {
  const uint d = round * $chunk + lane;
  if (query == wanted && d < $value_size)
    $y(((batch * $query_count + query) * $heads + head) * $value_size + d, $zero_nan && !(total > 0) ? 0 : sums[round] / total);
})";

void attention(Group& group, const Node& node) {
  Renderer r(group);
  const Value q = node.input();
  const int64_t heads = node.attributes().integer("heads");
  const int64_t value_size = node.input(2).dim(2) / heads;
  const int64_t chunk = std::min(kChunk, r.target().largest_group);
  const int64_t slots = std::min({kQueries, q.dim(1), r.target().largest_group / chunk});
  const int64_t runs = ceil_div(q.dim(1), slots);
  Code mask;
  if (node.input_count() > 3) {
    const Ints strides = broadcast_strides(node.input(3).shape());
    mask = fmt::format(" + {}(batch * {} + head * {} + query * {} + (first + lane) * {})", r.reader(node.input(3)),
                       strides[0], strides[1], strides[2], strides[3]);
  }
  r.launch(fill(kAttentionSource, {{"slots", slots},
                                   {"chunk", chunk},
                                   {"runs", runs},
                                   {"heads", heads},
                                   {"size", q.dim(2) / heads},
                                   {"value_size", value_size},
                                   {"rounds", ceil_div(value_size, chunk)},
                                   {"query_count", q.dim(1)},
                                   {"key_count", node.input(1).dim(1)},
                                   {"q", r.reader(q)},
                                   {"k", r.reader(node.input(1))},
                                   {"v", r.reader(node.input(2))},
                                   {"y", r.writer()},
                                   {"mask", mask},
                                   {"scale", literal(static_cast<float>(node.attributes().real("scale")))},
                                   {"zero_nan", node.attributes().integer("zero_nan")}}),
           {runs * heads * q.dim(0), 1, 1}, {chunk, slots, 1});
}

const char* refuse_attention(const Node& node) {
  const int64_t widest = std::max(node.input().dim(2), node.input(2).dim(2));
  return widest > kLargestHead * node.attributes().integer("heads") ? "its heads are too large for local memory"
                                                                    : nullptr;
}

}  // namespace

Operations attention_operations() {
  return {{"attention", Reads::repeatedly, nullptr, attention, false, false, Operation::kFloat, refuse_attention}};
}

}  // namespace dunnock::opencl
