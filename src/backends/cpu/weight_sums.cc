// Weight gradients by the direct algorithm. On the GEMM core, rows are the terms of a filter and the depth is pixels.
#include <optional>
#include "backends/cpu/padded_band.h"
#include "backends/cpu/weight_gradient.h"

namespace dunnock::cpu {
namespace {

// So many pixels of the widest panel of dy stay in the first-level cache.
constexpr int64_t kSummedPixels = 128;

void clear_bias(const WeightSums::Call& call, Range channels) {
  if (call.bias != nullptr) std::fill_n(call.bias + channels.begin, channels.size(), 0);
}

class DirectSums final : public WeightSums {
 public:
  DirectSums(const Target& target, const ConvGeometry& g)
      : simd_(target.simd()), g_(g), filters_(g.out.channels / g.groups), panels_(simd_, kSummedPixels, filters_) {
    name = g.is_pointwise() ? "weight_gradient_1x1" : "weight_gradient";
    parts = g.groups * panels_.count();
    units = ceil_div(g.out.batch * g.out.pixels(), kSummedPixels);
    scratch_floats = kSummedPixels * panels_.width(0);
    if (g.is_pointwise()) return;
    band_.emplace(g, Planes::none, Converter(simd_, DType::f32, DType::f32), Steps(g.depth(), g.depth(), 1),
                  std::max<int64_t>(2 * kSummedPixels / g.out.width, 1));
    bands_ = ceil_div(g.out.height, band_->rows());
    units = g.out.batch * bands_;
    scratch_floats += ceil_div(band_->bytes(), sizeof(float));
  }

  void run(const Call& call) const override {
    for (int64_t unit = call.units.begin; unit < call.units.end; ++unit)
      band_ ? add_band(call, unit) : add_pixels(call, unit);
  }

 private:
  void add_pixels(const Call& call, int64_t unit) const {
    const Range pixels = share_of(g_.out.batch * g_.out.pixels(), unit, units);
    int32_t offsets[kSummedPixels];
    for (int64_t i = 0; i < pixels.size(); ++i) offsets[i] = static_cast<int32_t>(i * call.x.pitch);
    add_block(call, {call.x.at(0, pixels.begin), 1, nullptr, offsets}, pixels, unit == call.units.begin,
              call.x.at(0, pixels.end), pixels.size() * call.x.pitch);
  }

  // The band's two tables swap their roles.
  void add_band(const Call& call, int64_t unit) const {
    const int64_t image = unit / bands_;
    const Range rows = share_of(g_.out.height, unit % bands_, bands_);
    Image x = call.x;
    x.data = x.at(image * g_.in.height);
    const LeftMatrix windows =
        band_->load(x, rows, {}, reinterpret_cast<std::byte*>(call.scratch + kSummedPixels * panels_.width(0)));
    const int64_t first = (image * g_.out.height + rows.begin) * g_.out.width;
    const int64_t blocks = ceil_div(rows.size() * g_.out.width, kSummedPixels);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range block = share_of(rows.size() * g_.out.width, i, blocks);
      const Range ahead = share_of(g_.input_rows(rows).size() * x.row_pitch, i, blocks);
      add_block(call, {windows.data, 0, windows.offsets, windows.rows + block.begin},
                {first + block.begin, first + block.end}, unit == call.units.begin && i == 0,
                x.at(g_.input_rows(rows).end) + ahead.begin * sizeof(float), ahead.size());
    }
  }

  // Meanwhile each part fetches its share of the next block of x and of dy.
  void add_block(const Call& call, const LeftMatrix& terms, Range pixels, bool is_first, const std::byte* next_x,
                 int64_t next_floats) const {
    for (int64_t part = call.parts.begin; part < call.parts.end; ++part) {
      const int64_t group = part / panels_.count();
      const Range columns = panels_.columns(part % panels_.count());
      const Range channels = {group * filters_ + columns.begin, group * filters_ + columns.end};
      const int64_t width = round_up(columns.size(), simd_.lanes);
      const float* panel = call.dy.row(0) + pixels.begin * call.dy.pitch + channels.begin;
      if (call.dy.pitch != width || columns.size() != width) {
        simd_.copy({panel, call.dy.pitch, call.scratch, width, pixels.size(), columns.size()});
        panel = call.scratch;
      }
      const auto multiply = [&](Range rows, const std::byte* next, int64_t floats) {
        const Range ahead = share_of(floats * kFloatBytes, part - call.parts.begin, call.parts.size());
        const LeftMatrix a = terms.from_column(group * (g_.in.channels / g_.groups)).from_row(rows.begin);
        float* c = call.weights + rows.begin * g_.out.channels + channels.begin;
        simd_.gemm({a.data,
                    a.pitch,
                    a.rows,
                    a.offsets,
                    panel,
                    c,
                    g_.out.channels,
                    rows.size(),
                    pixels.size(),
                    columns.size(),
                    {nullptr, is_first ? nullptr : c, g_.out.channels},
                    next + ahead.begin,
                    ahead.size()});
      };
      const int64_t dy_floats = pixels.size() * call.dy.pitch;
      const int64_t split =
          std::min(round_up(g_.depth() * dy_floats / (dy_floats + next_floats), kWholeTiles), g_.depth());
      if (split > 0) multiply({0, split}, call.dy.at(0, pixels.end), dy_floats);
      if (split < g_.depth()) multiply({split, g_.depth()}, next_x, next_floats);
      if (is_first) clear_bias(call, channels);
      if (call.bias != nullptr)
        simd_.column_sums({{panel, width}, {}, nullptr, pixels.size(), columns.size(), call.bias + channels.begin});
    }
  }

  const Simd& simd_;
  ConvGeometry g_;
  int64_t filters_;
  Panels panels_;
  std::optional<PaddedBand> band_;
  int64_t bands_ = 0;  // In each image.
};

// A unit is one row of outputs, and a part is a vector of channels.
class DepthwiseSums final : public WeightSums {
 public:
  DepthwiseSums(const Target& target, const ConvGeometry& g) : simd_(target.simd()), g_(g) {
    name = "depthwise_weight_gradient";
    units = g.out.batch * g.out.height;
    parts = ceil_div(g.out.channels, simd_.lanes);
    scratch_floats = 2 * g.y.size;
  }

  void run(const Call& call) const override {
    const int64_t pitch = g_.out.channels;
    const Range channels = {call.parts.begin * simd_.lanes, std::min(call.parts.end * simd_.lanes, pitch)};
    for (int64_t tap = 0; tap < g_.depth(); ++tap)
      std::fill_n(call.weights + tap * pitch + channels.begin, channels.size(), 0);
    clear_bias(call, channels);
    const auto rows = reinterpret_cast<const float**>(call.scratch);
    for (int64_t unit = call.units.begin; unit < call.units.end; ++unit) {
      const int64_t y = unit % g_.out.height;
      const Range taps = g_.y.taps_within(y, {0, g_.in.height});
      for (int64_t i = 0; i < taps.size(); ++i)
        rows[i] = call.x.row(unit / g_.out.height * g_.in.height + g_.y.position(y, taps.begin + i)) + channels.begin;
      const WindowArgs window = {.rows = rows,
                                 .row_count = taps.size(),
                                 .in_pitch = call.x.pitch,
                                 .in_width = g_.in.width,
                                 .size = g_.x.size,
                                 .stride = g_.x.stride,
                                 .dilation = g_.x.dilation,
                                 .pad = g_.x.pad_before,
                                 .out = call.dy.row(unit) + channels.begin,
                                 .out_pitch = call.dy.pitch,
                                 .out_width = g_.out.width,
                                 .channels = channels.size()};
      simd_.window_weight_gradient(window, call.weights + taps.begin * g_.x.size * pitch + channels.begin, pitch);
      if (call.bias != nullptr)
        simd_.column_sums(
            {{window.out, window.out_pitch}, {}, nullptr, g_.out.width, channels.size(), call.bias + channels.begin});
    }
  }

 private:
  const Simd& simd_;
  ConvGeometry g_;
};

}  // namespace

std::unique_ptr<WeightSums> direct_weight_sums(const Target& target, const ConvGeometry& g) {
  return std::make_unique<DirectSums>(target, g);
}

std::unique_ptr<WeightSums> depthwise_weight_sums(const Target& target, const ConvGeometry& g) {
  return std::make_unique<DepthwiseSums>(target, g);
}

}  // namespace dunnock::cpu
