// Where each weight of a float layer lies. Weights that a run computes are read through the views in front of them.
#pragma once

#include "backends/cpu/simd.h"
#include "core/integer.h"
#include "eval/parts.h"
#include "graph/subgraph.h"

namespace dunnock::cpu {

class FilterView {
 public:
  // For a convolution over up to two axes, a transposed one, or a product with a matrix.
  FilterView(const Node& layer, const Subgraph& offered);

  // The taps from (y, x) backwards, a stride apart.
  FilterView backwards(int64_t y, int64_t x, int64_t stride_y, int64_t stride_x) const;

  int64_t depth() const { return sizes_[1] * sizes_[2] * sizes_[3]; }
  // The terms of a filter count through its taps, and within each through its channels.
  float weight(const float* data, int64_t filter, int64_t term) const;
  // Writes [term][filter], with terms `pitch` apart.
  void copy_panel(const Simd& simd, RowReader& reader, Range filters, float* panel, int64_t pitch) const;
  Digest identity() const { return Digest{}.then(offset_, sizes_, strides_); }

  // These two are valid only while planning.
  Value source;
  Nodes views;  // In topological order.

 private:
  bool read_through(const Node& layer);

  bool has_row_filters_ = false;  // The source is a constant, with a filter for each index of its first axis.
  int64_t offset_ = 0;
  Dims sizes_;  // Of the filters, the two axes of the taps, and the channels.
  Dims strides_;
};

}  // namespace dunnock::cpu
