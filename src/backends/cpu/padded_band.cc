#include "backends/cpu/padded_band.h"

#include "core/check.h"

namespace dunnock::cpu {
namespace {

template <class In, class Out>
RowsOf<In, Out> typed(const RowsOf<std::byte, std::byte>& m) {
  return {reinterpret_cast<const In*>(m.in), m.in_pitch, reinterpret_cast<Out*>(m.out), m.out_pitch, m.rows, m.columns};
}

}  // namespace

void Converter::operator()(const RowsOf<std::byte, std::byte>& rows) const {
  if (to_ == DType::f32) return simd_.copy(typed<float, float>(rows));
  if (is_float(to_)) return (to_ == DType::bf16 ? simd_.bf16 : simd_.fp16).narrow(typed<float, uint16_t>(rows));
  const uint8_t flip = from_ != kDotOperand ? 0x80 : 0;
  if (size() == 2) return simd_.widen_bytes(typed<uint8_t, uint16_t>(rows), flip);
  simd_.copy_bytes(typed<uint8_t, uint8_t>(rows), flip);
}

void Converter::fill(std::byte* begin, std::byte* end, std::byte value) const {
  if (to_ != DType::u16) return std::fill(begin, end, value);
  std::fill(reinterpret_cast<uint16_t*>(begin), reinterpret_cast<uint16_t*>(end), static_cast<uint16_t>(value));
}

PaddedBand::PaddedBand(const ConvGeometry& g, Planes planes, const Converter& convert, const Steps& steps,
                       int64_t wanted_rows)
    : g_(g), planes_(planes), convert_(convert) {
  // A band should be taller than the overlap between bands, which is copied twice.
  rows_ = std::min(std::max(wanted_rows, g.y.extent() / g.y.stride), g.out.height);
  const Range columns = g.x.reach({0, g.out.width});
  width_ = std::max(columns.size(), g.in.width + g.x.pad_before);
  height_ = g.y.reach({0, rows_}).size();
  may_read_in_place_ =
      planes == Planes::none && width_ == g.in.width && !convert.changes_type() && !steps.overreaches();

  const int64_t pixel = pixel_size();
  const int64_t channel = planes == Planes::kept ? width_ * height_ : 1;
  if (bytes() / convert.size() > std::numeric_limits<int32_t>::max())
    unsupported("a row of the padded image is past the limit of 2^31 elements");
  for (int64_t i = 0; i < rows_ * g.out.width; ++i) {
    pixels_.push_back(
        static_cast<int32_t>((i / g.out.width * g.y.stride * width_ + i % g.out.width * g.x.stride) * pixel));
  }
  const int64_t channels = g.in.channels / g.groups;
  for (int64_t step = 0; step < steps.count(); ++step) {
    const int64_t term = steps.first_term(step);
    const int64_t tap = term / channels;
    const int64_t position = tap / g.x.size * g.y.dilation * width_ + tap % g.x.size * g.x.dilation;
    taps_.push_back(static_cast<int32_t>(position * pixel + term % channels * channel));
  }
}

// A sequence is copied in one piece, since its rows are short.
void PaddedBand::load_column(const Image& in, Range reach, std::byte fill, std::byte* scratch) const {
  const int64_t channels = g_.in.channels;
  const int64_t row_bytes = channels * convert_.size();
  convert_.fill(scratch, scratch + reach.size() * row_bytes, fill);
  const int64_t end = std::min(reach.end, g_.in.height);
  for (int64_t y = std::max<int64_t>(reach.begin, 0); y < end; y = in.run_end(y)) {
    convert_({in.at(y), in.pitch, scratch + (y - reach.begin) * row_bytes, channels, std::min(in.run_end(y), end) - y,
              channels});
  }
}

void PaddedBand::load_rows(const Image& in, Range reach, std::byte fill, std::byte* scratch) const {
  const int64_t pixel = pixel_size();
  const int64_t pixel_bytes = pixel * convert_.size();
  const int64_t left = g_.x.pad_before * pixel_bytes;
  const int64_t right = left + g_.in.width * pixel_bytes;
  for (int64_t plane = 0; plane < g_.in.channels / pixel; ++plane) {
    for (int64_t y = reach.begin; y < reach.end; y += g_.y.size == 1 ? g_.y.stride : 1) {
      std::byte* to = scratch + line_offset(plane, y - reach.begin) * convert_.size();
      const bool is_padding = y < 0 || y >= g_.in.height;
      convert_.fill(to, to + (is_padding ? right : left), fill);
      convert_.fill(to + right, to + width_ * pixel_bytes, fill);
      if (is_padding) continue;
      const std::byte* planar = in.data + (plane * g_.in.height + y) * g_.in.width * in.size;
      switch (planes_) {
        case Planes::none: convert_({in.at(y), in.pitch, to + left, pixel, g_.in.width, pixel}); break;
        case Planes::kept: convert_({planar, 1, to + left, 1, g_.in.width, 1}); break;
        case Planes::interleaved:
          convert_.simd().transpose(
              typed<float, float>({planar, g_.in.pixels(), to + left, pixel, pixel, g_.in.width}));
      }
    }
  }
}

LeftMatrix PaddedBand::load(const Image& in, Range band, std::byte fill, std::byte* scratch) const {
  const Range reach = g_.y.reach(band);
  const bool is_in_place = may_read_in_place_ && in.pitch == g_.in.channels && reach.begin >= 0 &&
                           reach.end <= std::min(g_.in.height, in.run_end(reach.begin));
  if (!is_in_place)
    (planes_ == Planes::none && width_ == 1) ? load_column(in, reach, fill, scratch)
                                             : load_rows(in, reach, fill, scratch);
  return windows(is_in_place ? in.at(reach.begin) : scratch);
}

}  // namespace dunnock::cpu
