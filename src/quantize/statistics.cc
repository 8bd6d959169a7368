#include "quantize/statistics.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "core/axes.h"

namespace dunnock {
namespace {

// A bin is named by a float's sign, exponent and first four bits of fraction.
constexpr int kDroppedBits = 19;
constexpr size_t kBins = size_t{1} << (32 - kDroppedBits);
constexpr size_t kFirstInfinite = 0x7f800000 >> kDroppedBits;
constexpr double kSteps = 255;

// The grid through 0 that covers [-below, above].
Grid covering(double below, double above) {
  const auto zero = static_cast<int32_t>(std::round(below / (below + above) * kSteps));
  const double scale = std::max(zero > 0 ? below / zero : 0, zero < kSteps ? above / (kSteps - zero) : 0);
  return Grid::takes_scale(scale) ? Grid::of(DType::u8, static_cast<float>(scale), zero) : Grid::of(DType::u8);
}

}  // namespace

void Histogram::add(std::span<const float> values) {
  counts_.resize(kBins);
  float lowest = lowest_;
  float highest = highest_;
  for (const float value : values) {
    ++counts_[std::bit_cast<uint32_t>(value) >> kDroppedBits];
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  lowest_ = lowest;
  highest_ = highest;
  for (size_t bin = kFirstInfinite; bin < kBins / 2; ++bin) is_finite_ &= counts_[bin] + counts_[bin + kBins / 2] == 0;
}

void Histogram::add(const Histogram& other) {
  counts_.resize(kBins);
  std::transform(other.counts_.begin(), other.counts_.end(), counts_.begin(), counts_.begin(), std::plus());
  lowest_ = std::min(lowest_, other.lowest_);
  highest_ = std::max(highest_, other.highest_);
  is_finite_ &= other.is_finite_;
}

// By rising magnitude. Zeros are left out, since every grid holds them exactly.
std::vector<Histogram::Bin> Histogram::bins_of(bool negative) const {
  std::vector<Bin> bins;
  for (uint32_t bin = 1; bin < kFirstInfinite && !counts_.empty(); ++bin) {
    const int64_t count = counts_[bin + (negative ? kBins / 2 : 0)];
    const auto centre = std::bit_cast<float>(bin << kDroppedBits | 1 << (kDroppedBits - 1));
    if (count > 0) bins.push_back({std::min(centre, negative ? -lowest_ : highest_), static_cast<double>(count)});
  }
  return bins;
}

Grid Histogram::best_grid(double clipping_weight) const {
  if (!is_finite_ || highest_ == lowest_) return Grid::of(DType::u8);
  const std::vector<Bin> sides[] = {bins_of(true), bins_of(false)};
  const auto error = [&](const std::array<double, 2>& limits) {
    const double step = (limits[0] + limits[1]) / kSteps;
    double total = 0;
    for (const int side : {0, 1}) {
      for (const auto [centre, count] : sides[side]) {
        const double clipped = std::max(centre - limits[side], 0.0);
        total += count * (clipping_weight * clipped * clipped + std::min(centre * centre, step * step / 12));
      }
    }
    return total;
  };
  const std::array<double, 2> whole = {-lowest_, highest_};
  std::array<double, 2> best = whole;
  for (const int side : {1, 0, 1}) {
    double least = error(best);
    std::array<double, 2> limits = best;
    for (limits[side] = whole[side]; limits[side] > whole[side] / 64; limits[side] *= 0.96) {
      if (const double found = error(limits); found < least) std::tie(least, best) = std::pair(found, limits);
    }
  }
  return covering(best[0], best[1]);
}

void ChannelMeans::add(const Tensor& tensor, int axis) {
  const AroundAxis around(tensor.shape(), normalize_axis(axis, tensor.shape().size()));
  sums_.resize(around.length);
  const float* line = tensor.values<float>().data();
  for (int64_t i = 0; i < around.outer * around.length; ++i, line += around.inner) {
    sums_[i % around.length] += std::reduce(line, line + around.inner);
  }
  count_ += static_cast<double>(around.outer * around.inner);
}

std::vector<double> ChannelMeans::means() const {
  std::vector<double> result = sums_;
  for (double& mean : result) mean /= std::max(count_, 1.0);
  return result;
}

}  // namespace dunnock
