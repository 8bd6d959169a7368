#include "ops/resize.h"

#include <cmath>

#include "core/check.h"
#include "dunnock/limits.h"

namespace dunnock {
namespace {

constexpr int64_t kMaxTaps = limits::kWindowTaps / 4;

void check_lengths(int64_t inputs, int64_t outputs, double per_output) {
  require(outputs >= 0 && (inputs > 0 || outputs == 0), "cannot resize an axis from {} to {}", inputs, outputs);
  if (inputs > kMaxTaps || !(per_output * (static_cast<double>(outputs) + 1) <= kMaxTaps)) {
    unsupported("resizing an axis from {} to {} is past the limit of {} taps", inputs, outputs, kMaxTaps);
  }
}

double filter_weight(const Filter& filter, double distance) {
  const double d = std::abs(distance) / filter.stretch;
  const double a = filter.cubic_a;
  if (!filter.cubic) return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
}

int32_t clamped_index(double index, int64_t length) {
  return static_cast<int32_t>(index > 0 ? std::min(index, static_cast<double>(length - 1)) : 0);
}

// Taps that put all their weight on one input become copies.
Taps without_idle_taps(Taps taps) {
  if (taps.weights.empty()) return taps;
  Taps copies;
  for (int64_t first = 0; first < std::ssize(taps.indices); first += taps.per_output) {
    int32_t source = -1;
    for (int64_t tap = first; tap < first + taps.per_output; ++tap) {
      if (taps.weights[tap] == 0) continue;
      if (source >= 0 && source != taps.indices[tap]) return taps;
      source = taps.indices[tap];
    }
    copies.indices.push_back(std::max(source, 0));
  }
  return copies;
}

bool is_identity(const Taps& taps, int64_t inputs) {
  if (taps.per_output != 1 || taps.outputs() != inputs) return false;
  for (int64_t i = 0; i < inputs; ++i) {
    if (taps.indices[i] != i) return false;
  }
  return true;
}

}  // namespace

Taps nearest_taps(int64_t inputs, int64_t outputs, const Coordinate& index) {
  check_lengths(inputs, outputs, 1);
  Taps taps;
  for (int64_t i = 0; i < outputs; ++i) taps.indices.push_back(clamped_index(index(i), inputs));
  return taps;
}

Taps filter_taps(int64_t inputs, int64_t outputs, const Coordinate& coordinate, const Filter& filter) {
  const double radius = std::ceil((filter.cubic ? 2 : 1) * filter.stretch);
  check_lengths(inputs, outputs, 2 * radius);
  Taps taps;
  taps.per_output = static_cast<int64_t>(2 * radius);
  std::vector<double> weights(taps.per_output);
  for (int64_t i = 0; i < outputs; ++i) {
    const double centre = coordinate(i);
    double total = 0;
    double at = std::floor(centre) - radius;
    for (double& weight : weights) {
      ++at;
      const bool dropped = filter.exclude_outside && (at < 0 || at >= static_cast<double>(inputs));
      weight = dropped ? 0 : filter_weight(filter, at - centre);
      total += weight;
      taps.indices.push_back(clamped_index(at, inputs));
    }
    for (const double weight : weights) taps.weights.push_back(static_cast<float>(total != 0 ? weight / total : 0));
  }
  return taps;
}

std::vector<Attribute> Resize::list_attributes() const {
  Dims counts;
  Attribute indices = {"indices"};
  Attribute weights = {"weights"};
  for (const auto& axis : taps) {
    counts.push_back(axis ? axis->per_output : 0);
    if (axis) indices.integers.append_range(axis->indices);
    if (axis && axis->per_output > 1) weights.reals.append_range(axis->weights);
  }
  return {Attribute::of("taps", counts), indices, weights};
}

Digest Resize::identity() const {
  Digest digest = Op::identity();
  for (const auto& axis : taps)
    digest = axis ? digest.then(axis->per_output, axis->indices, axis->weights) : digest.then(0);
  return digest;
}

Types Resize::infer(Inputs inputs) const {
  TensorType type = inputs[0].type();
  for (int axis = 0; axis < type.shape.size(); ++axis) {
    if (taps[axis]) type.shape[axis] = taps[axis]->outputs();
  }
  return {type};
}

OpPtr Resize::transposed(Inputs, const Dims& order) const {
  AxisTaps moved;
  for (const int64_t axis : order) moved.push_back(taps[axis]);
  return std::make_shared<Resize>(std::move(moved));
}

Value resize(Value x, const std::vector<std::pair<int, Taps>>& axes) {
  Resize::AxisTaps all(x.rank());
  bool changes = false;
  for (const auto& [axis, given] : axes) {
    Taps taps = without_idle_taps(given);
    if (is_identity(taps, x.dim(axis))) continue;
    all[axis] = std::make_shared<const Taps>(std::move(taps));
    changes = true;
  }
  return changes ? apply<Resize>(std::move(all), {x}) : x;
}

}  // namespace dunnock
