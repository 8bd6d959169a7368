// Copies the input rows under a band of output rows, with their padding, so that every window of a convolution is a
// fixed set of offsets.
#pragma once

#include "backends/cpu/convolution.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/steps.h"

namespace dunnock::cpu {

// Copies rows of an input into the type that a product reads.
class Converter {
 public:
  Converter(const Simd& simd, DType from, DType to) : simd_(simd), from_(from), to_(to) {}

  bool changes_type() const { return from_ != to_; }
  const Simd& simd() const { return simd_; }
  // Of an element of the copy.
  int size() const { return static_cast<int>(size_of(to_)); }
  void operator()(const RowsOf<std::byte, std::byte>& rows) const;
  // Makes each element of a stretch of the copy `value`, which is 0 for floats.
  void fill(std::byte* begin, std::byte* end, std::byte value) const;

 private:
  const Simd& simd_;
  DType from_;
  DType to_;
};

// What becomes of the planes of an input that is channels-first.
enum class Planes : uint8_t { none, kept, interleaved };

class PaddedBand {
 public:
  PaddedBand(const ConvGeometry& g, Planes planes, const Converter& convert, const Steps& steps, int64_t wanted_rows);

  // The most output rows that a band may have.
  int64_t rows() const { return rows_; }
  // With room for a step that reaches past the last element.
  int64_t bytes() const { return width_ * height_ * g_.in.channels * convert_.size() + kCacheLine; }

  // The windows of the band, a row for each pixel. They are read from the input itself if it needs no padding.
  // Each element of the padding is `fill`.
  LeftMatrix load(const Image& in, Range band, std::byte fill, std::byte* scratch) const;
  // The same for a band that the caller writes into `scratch`, line by line.
  LeftMatrix windows(const void* scratch) const { return {scratch, 0, pixels_.data(), taps_.data(), convert_.size()}; }
  // In elements.
  int64_t line_offset(int64_t plane, int64_t y) const { return (plane * height_ + y) * width_ * pixel_size(); }
  int64_t pixel_size() const { return planes_ == Planes::kept ? 1 : g_.in.channels; }

 private:
  void load_column(const Image& in, Range reach, std::byte fill, std::byte* scratch) const;
  void load_rows(const Image& in, Range reach, std::byte fill, std::byte* scratch) const;

  ConvGeometry g_;
  Planes planes_;
  Converter convert_;
  int64_t rows_;
  int64_t width_;
  int64_t height_;
  bool may_read_in_place_;
  std::vector<int32_t> pixels_;
  std::vector<int32_t> taps_;
};

}  // namespace dunnock::cpu
