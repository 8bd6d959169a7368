#include "graph/rewrite.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// With fewer, the work on the vectors would cost as much as it saves.
constexpr int64_t kMinPixels = 32;

// `image` combined with a value for each channel, which is on the right.
struct ChannelStep {
  Value image;
  Value vector;
};

std::optional<ChannelStep> channel_step(Value value, BinaryKind kind) {
  for (int side = kind == BinaryKind::div ? 1 : 0; side < 2 && is_binary(value, kind); ++side) {
    const Value vector = operand(value, side);
    if (vector.shape().product(1, vector.rank() - 1) == 1 && operand(value, 1 - side).shape() == value.shape())
      return ChannelStep{operand(value, 1 - side), vector};
  }
  return std::nullopt;
}

// image * factor + shift, with a factor that the run computes. The shift may be absent.
struct Scaled {
  Value image;
  Value factor;
  Value shift;
  bool divides;
};

std::optional<Scaled> as_scaled_channels(Value value) {
  const std::optional<ChannelStep> sum = channel_step(value, BinaryKind::add);
  const Value product = sum ? sum->image : value;
  const bool divides = is_binary(product, BinaryKind::div);
  const std::optional<ChannelStep> step = channel_step(product, divides ? BinaryKind::div : BinaryKind::mul);
  if (!step || is_weight(step->vector) || step->vector.dim(-1) == 1 || !sole_reader(value) || !sole_reader(product))
    return std::nullopt;
  return Scaled{step->image, step->vector, sum ? sum->vector : Value(), divides};
}

Value with_merged_factors(Node& node) {
  const Value y = node.output();
  if (y.dtype() != DType::f32 || y.rank() < 3 || y.shape().product(1, y.rank() - 1) < kMinPixels) return {};
  const bool adds = is_binary(y, BinaryKind::add);
  const std::optional<ChannelStep> last = channel_step(y, adds ? BinaryKind::add : BinaryKind::mul);
  const std::optional<Scaled> before = last ? as_scaled_channels(last->image) : std::nullopt;
  if (!before) return {};
  if (adds)
    return before->shift ? channel_step(last->image, BinaryKind::add)->image + (before->shift + last->vector) : Value();
  const Value product =
      before->image * (before->divides ? last->vector / before->factor : last->vector * before->factor);
  return before->shift ? product + before->shift * last->vector : product;
}

}  // namespace

bool merge_channel_factors(Graph& graph) {
  return rewrite_nodes(graph, with_merged_factors);
}

}  // namespace dunnock
