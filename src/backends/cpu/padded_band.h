// Copies the input rows under a band of output rows, with their padding, so that every window of a convolution is a
// fixed set of offsets.
#pragma once

#include "backends/cpu/convolution.h"
#include "backends/cpu/panels.h"

namespace dunnock::cpu {

class PaddedBand {
 public:
  // A `planar` input is channels-first.
  PaddedBand(const ConvGeometry& g, bool planar, int64_t wanted_rows);

  // The most output rows that a band may have.
  int64_t rows() const { return rows_; }
  int64_t floats() const { return width_ * height_ * g_.in.channels; }

  // The windows of the band, a row for each pixel. They are read from the input itself if it needs no padding.
  LeftMatrix load(const Simd& simd, const Image& in, Range band, float* scratch) const;

 private:
  LeftMatrix load_column(const Simd& simd, const Image& in, Range reach, float* scratch) const;

  ConvGeometry g_;
  bool planar_;
  int64_t rows_;
  int64_t width_;
  int64_t height_;
  std::vector<int32_t> pixels_;
  std::vector<int32_t> taps_;
};

}  // namespace dunnock::cpu
