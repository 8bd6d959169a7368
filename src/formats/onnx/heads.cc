#include "formats/onnx/heads.h"

#include <cmath>

#include "ops/attention.h"
#include "ops/constants.h"
#include "ops/indexing.h"

namespace dunnock::onnx {

Value repeat_heads(Value x, int64_t heads) {
  require(x.dim(1) > 0 && heads % x.dim(1) == 0, "{} heads cannot be shared by {}", x.dim(1), heads);
  const Value single = unsqueeze(x, 2);
  return reshape(broadcast(single, single.shape().with(2, heads / x.dim(1))), x.shape().with(1, heads));
}

float default_scale(const Call& n, int64_t size) {
  const float given = n.real("scale", 0);
  return given != 0 ? given : 1 / std::sqrt(static_cast<float>(size));
}

Value rotate(Value x, Value cosines, Value sines, bool interleaved) {
  const int64_t pairs = cosines.dim(-1);
  const Value c = unsqueeze(cosines, 1);
  const Value s = unsqueeze(sines, 1);
  const Value first = slice(x, -1, 0, pairs, interleaved ? 2 : 1);
  const Value second = slice(x, -1, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const Value turned = stack({c * first - s * second, s * first + c * second}, interleaved ? -1 : -2);
  return concat({reshape(turned, x.shape().with(3, 2 * pairs)), slice(x, -1, 2 * pairs, x.dim(-1) - 2 * pairs)}, -1);
}

Value rotary_embedding(const Call& n, bool is_microsoft) {
  const Value cosines = n.input(is_microsoft ? 2 : 1);
  const Value sines = n.input(is_microsoft ? 3 : 2);
  const bool is_packed = n.input(0).rank() == 3;
  const int64_t heads = n.integer("num_heads", 0) > 0 ? n.integer("num_heads")
                                                      : n.input(0).dim(-1) / std::max<int64_t>(2 * cosines.dim(-1), 1);
  const Value x = is_packed ? split_heads(n.input(0), heads) : n.input(0);
  Value positions = n.optional(is_microsoft ? 1 : 3);
  if (positions && positions.rank() < 2) positions = reshape(positions, {1, 1}) + iota(n.graph(), x.dim(2));
  const int64_t rotated = n.integer("rotary_embedding_dim", 0) > 0 ? n.integer("rotary_embedding_dim") : x.dim(3);
  const auto rows = [&](Value table) {
    return slice(positions ? gather(table, positions, 0) : table, -1, 0, rotated / 2);
  };
  const Value y = rotate(x, rows(cosines), rows(sines), n.flag("interleaved"));
  return is_packed ? merge_heads(y) : y;
}

}  // namespace dunnock::onnx
