// What calibration remembers of a tensor, in memory that does not grow with the samples.
#pragma once

#include "ops/quantize.h"

namespace dunnock {

// Counts values in bins of equal relative width, so it needs no range in advance.
class Histogram {
 public:
  void add(std::span<const float> values);
  void add(const Histogram& other);

  // False after a NaN or an infinity.
  bool is_finite() const { return is_finite_; }
  // The uint8 grid with the least squared error, where that of clipping counts `clipping_weight` times.
  Grid best_grid(double clipping_weight) const;

 private:
  struct Bin {
    double centre;
    double count;
  };
  std::vector<Bin> bins_of(bool negative) const;

  std::vector<int64_t> counts_;
  float lowest_ = 0;
  float highest_ = 0;
  bool is_finite_ = true;
};

// The mean of each index of one axis.
class ChannelMeans {
 public:
  void add(const Tensor& tensor, int axis);
  std::vector<double> means() const;

 private:
  std::vector<double> sums_;
  double count_ = 0;
};

}  // namespace dunnock
