#include "quantize/weights.h"

#include <cmath>

#include "core/axes.h"
#include "core/integer.h"

namespace dunnock {
namespace {

constexpr int64_t kBlock = 32;

// The weights as [filter, depth, tap]. The first two are the tensor's first two axes, in either order.
struct Layout {
  explicit Layout(const Site& site) {
    const Shape& shape = site.weights->type().shape;
    filters = shape[site.filter_axis];
    depth = shape[site.depth_axis];
    taps = shape.product(2, shape.size());
    is_filter_major = site.filter_axis == 0;
  }

  // In a tensor of this layout whose depth axis has `length` entries.
  int64_t place(int64_t filter, int64_t term, int64_t tap, int64_t length) const {
    return (is_filter_major ? filter * length + term : term * filters + filter) * taps + tap;
  }

  int64_t filters;
  int64_t depth;
  int64_t taps;
  bool is_filter_major;
};

Grid symmetric_grid(std::span<const float> values) {
  const auto [lowest, highest] = std::ranges::minmax(values);
  const float scale = std::max(-lowest, highest) / 127;
  return {DType::i8, Grid::takes_scale(scale) ? scale : 1, 0, -127, 127};
}

// With so few steps, a grid that clips the extremes a little often fits better.
Grid nibble_grid(std::span<const float> values) {
  const float below = std::max(-std::ranges::min(values), 0.0f);
  const float span = below + std::max(std::ranges::max(values), 0.0f);
  Grid best = {DType::u8, 1, 0, 0, 15};
  double least = HUGE_VAL;
  for (const float steps : {15.0f, 15.5f, 16.0f, 16.5f, 17.0f}) {
    if (!Grid::takes_scale(span / steps)) continue;
    const auto zero = static_cast<int32_t>(std::round(below / span * steps - (steps - 15) / 2));
    const Grid grid = {DType::u8, span / steps, std::clamp(zero, 0, 15), 0, 15};
    double error = 0;
    for (const float value : values)
      error += std::pow(static_cast<float>(grid.nearest(value) - grid.zero) * grid.scale - value, 2);
    if (error < least) std::tie(least, best) = std::pair(error, grid);
  }
  return best;
}

class Rounder {
 public:
  Rounder(const Site& site, int bits, std::span<const double> means)
      : layout_(site),
        means_(site.groups > 0 && std::ssize(means) == site.groups * layout_.depth ? means : means.first(0)),
        coverage_(site.coverage),
        filters_per_group_(layout_.filters / std::max<int64_t>(site.groups, 1)),
        weights_(site.weights->get()),
        codes_({bits == 8 ? DType::i8 : DType::u8, weights_.shape()}),
        grids_(bits == 8 ? Shape{layout_.filters}
                         : weights_.shape().with(site.depth_axis, ceil_div(layout_.depth, kBlock))),
        scales_({DType::f32, grids_}),
        zeros_({codes_.dtype(), grids_}),
        drift_(layout_.filters) {}

  bool is_finite() const {
    return std::ranges::all_of(weights_.values<float>(), [](float weight) { return std::isfinite(weight); });
  }

  void round_by_filter() {
    for (int64_t filter = 0; filter < layout_.filters; ++filter)
      round_part(filter, {0, layout_.depth}, {0, layout_.taps}, symmetric_grid, filter);
  }

  void round_by_block() {
    const int64_t blocks = ceil_div(layout_.depth, kBlock);
    for_each_index({layout_.filters, blocks, layout_.taps}, [&](const Dims& at, int64_t) {
      round_part(at[0], {at[1] * kBlock, std::min((at[1] + 1) * kBlock, layout_.depth)}, {at[2], at[2] + 1},
                 nibble_grid, layout_.place(at[0], at[1], at[2], blocks));
    });
  }

  CodedWeights result(const Site& site, int bits) const {
    CodedWeights coded = {Constant::of(codes_), Constant::of(scales_), Constant::of(zeros_), bits,
                          bits == 8 ? 0 : kBlock};
    if (!site.bias) return coded;
    const Tensor old = site.bias->get();
    const Tensor bias = Tensor::copy_of(old.type(), old.bytes());
    for (int64_t filter = 0; filter < layout_.filters; ++filter)
      bias.values<float>()[filter] -= static_cast<float>(drift_[filter]);
    coded.bias = Constant::of(bias);
    return coded;
  }

 private:
  void round_part(int64_t filter, Range terms, Range taps, Grid (*fit)(std::span<const float>), int64_t grid_number) {
    const auto for_each_weight = [&](auto visit) {
      for (int64_t term = terms.begin; term < terms.end; ++term) {
        for (int64_t tap = taps.begin; tap < taps.end; ++tap)
          visit(layout_.place(filter, term, tap, layout_.depth), term);
      }
    };
    const std::span<const float> weights = weights_.values<float>();
    part_.clear();
    for_each_weight([&](int64_t place, int64_t) { part_.push_back(weights[place]); });
    const Grid grid = fit(part_);
    scales_.values<float>()[grid_number] = grid.scale;
    zeros_.data()[grid_number] = static_cast<std::byte>(grid.zero);
    const double* means = means_.empty() ? nullptr : &means_[filter / filters_per_group_ * layout_.depth];
    for_each_weight([&](int64_t place, int64_t term) {
      const int32_t code = grid.nearest(weights[place]);
      codes_.data()[place] = static_cast<std::byte>(code);
      if (means == nullptr) return;
      const double mean = means[term] * (coverage_.empty() ? 1 : coverage_[place % layout_.taps]);
      drift_[filter] += (static_cast<float>(code - grid.zero) * grid.scale - weights[place]) * mean;
    });
  }

  Layout layout_;
  std::span<const double> means_;
  std::span<const double> coverage_;
  int64_t filters_per_group_;
  Tensor weights_;
  Tensor codes_;
  Shape grids_;
  Tensor scales_;
  Tensor zeros_;
  std::vector<double> drift_;  // The mean error of each filter's result.
  std::vector<float> part_;
};

}  // namespace

std::optional<CodedWeights> round_weights(const Site& site, int bits, std::span<const double> input_means) {
  if (bits < 8 && (site.kind == Site::Kind::table || Layout(site).depth < kBlock / 2)) return std::nullopt;
  Rounder rounder(site, bits, input_means);
  if (!rounder.is_finite()) return std::nullopt;
  bits == 8 ? rounder.round_by_filter() : rounder.round_by_block();
  return rounder.result(site, bits);
}

}  // namespace dunnock
