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
  // Of an element of the copy.
  int size() const { return static_cast<int>(size_of(to_)); }
  void operator()(const RowsOf<std::byte, std::byte>& rows) const;

 private:
  const Simd& simd_;
  DType from_;
  DType to_;
};

class PaddedBand {
 public:
  // A `planar` input is channels-first.
  PaddedBand(const ConvGeometry& g, bool planar, const Converter& convert, const Steps& steps, int64_t wanted_rows);

  // The most output rows that a band may have.
  int64_t rows() const { return rows_; }
  // With room for a step that reaches past the last element.
  int64_t bytes() const { return width_ * height_ * g_.in.channels * convert_.size() + kCacheLine; }

  // The windows of the band, a row for each pixel. They are read from the input itself if it needs no padding.
  // Each byte of the padding is `fill`.
  LeftMatrix load(const Image& in, Range band, std::byte fill, std::byte* scratch) const;

 private:
  void load_column(const Image& in, Range reach, std::byte fill, std::byte* scratch) const;
  void load_rows(const Image& in, Range reach, std::byte fill, std::byte* scratch) const;

  ConvGeometry g_;
  bool planar_;
  Converter convert_;
  int64_t rows_;
  int64_t width_;
  int64_t height_;
  bool may_read_in_place_;
  std::vector<int32_t> pixels_;
  std::vector<int32_t> taps_;
};

}  // namespace dunnock::cpu
