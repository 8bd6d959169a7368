#include "backends/cpu/padded_band.h"

#include "core/check.h"

namespace dunnock::cpu {

PaddedBand::PaddedBand(const ConvGeometry& g, bool planar, int64_t wanted_rows) : g_(g), planar_(planar) {
  // A band should be taller than the overlap between bands, which is copied twice.
  rows_ = std::min(std::max(wanted_rows, g.y.extent() / g.y.stride), g.out.height);
  const Range columns = g.x.reach({0, g.out.width});
  width_ = std::max(columns.size(), g.in.width + g.x.pad_before);
  height_ = g.y.reach({0, rows_}).size();
  const int64_t pixel = planar ? 1 : g.in.channels;
  const int64_t channel = planar ? width_ * height_ : 1;
  if (floats() > std::numeric_limits<int32_t>::max())
    unsupported("a row of the padded image is past the limit of 8 GiB");
  for (int64_t i = 0; i < rows_ * g.out.width; ++i) {
    pixels_.push_back(
        static_cast<int32_t>((i / g.out.width * g.y.stride * width_ + i % g.out.width * g.x.stride) * pixel));
  }
  for (int64_t tap = 0; tap < g.y.size * g.x.size; ++tap) {
    const int64_t position = tap / g.x.size * g.y.dilation * width_ + tap % g.x.size * g.x.dilation;
    for (int64_t c = 0; c < g.in.channels / g.groups; ++c)
      taps_.push_back(static_cast<int32_t>(position * pixel + c * channel));
  }
}

// A sequence is copied in one piece, since its rows are short.
LeftMatrix PaddedBand::load_column(const Simd& simd, const Image& in, Range reach, float* scratch) const {
  const int64_t channels = g_.in.channels;
  std::fill_n(scratch, reach.size() * channels, 0.0f);
  const int64_t end = std::min(reach.end, g_.in.height);
  for (int64_t y = std::max<int64_t>(reach.begin, 0); y < end; y = in.run_end(y)) {
    simd.copy({in.row(y), in.pitch, scratch + (y - reach.begin) * channels, channels, std::min(in.run_end(y), end) - y,
               channels});
  }
  return {scratch, 0, pixels_.data(), taps_.data()};
}

LeftMatrix PaddedBand::load(const Simd& simd, const Image& in, Range band, float* scratch) const {
  const Range reach = g_.y.reach(band);
  const bool is_in_place = !planar_ && width_ == g_.in.width && in.pitch == g_.in.channels && reach.begin >= 0 &&
                           reach.end <= std::min(g_.in.height, in.run_end(reach.begin));
  if (is_in_place) return {in.row(reach.begin), 0, pixels_.data(), taps_.data()};
  const int64_t pixel = planar_ ? 1 : g_.in.channels;
  if (!planar_ && width_ == 1) return load_column(simd, in, reach, scratch);
  const int64_t left = g_.x.pad_before * pixel;
  const int64_t right = left + g_.in.width * pixel;
  for (int64_t plane = 0; plane < (planar_ ? g_.in.channels : 1); ++plane) {
    for (int64_t y = reach.begin; y < reach.end; y += g_.y.size == 1 ? g_.y.stride : 1) {
      float* to = scratch + (plane * height_ + y - reach.begin) * width_ * pixel;
      const bool is_padding = y < 0 || y >= g_.in.height;
      std::fill(to, to + (is_padding ? right : left), 0.0f);
      std::fill(to + right, to + width_ * pixel, 0.0f);
      if (is_padding) continue;
      const float* from = planar_ ? in.data + (plane * g_.in.height + y) * g_.in.width : in.row(y);
      simd.copy({from, planar_ ? 1 : in.pitch, to + left, pixel, g_.in.width, pixel});
    }
  }
  return {scratch, 0, pixels_.data(), taps_.data()};
}

}  // namespace dunnock::cpu
