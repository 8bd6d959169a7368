// What the layers that slide a window have in common.
#pragma once

#include "backends/cpu/layer.h"
#include "backends/cpu/panels.h"
#include "ops/window.h"

namespace dunnock::cpu {

// A convolution, a pool or a matrix product as a 2-D convolution. For a gradient, that of its forward op.
struct ConvGeometry {
  explicit ConvGeometry(const Node& node);

  bool is_pointwise() const;
  bool is_depthwise() const { return groups > 1 && groups == in.channels && groups == out.channels; }
  // The terms in each sum.
  int64_t depth() const { return y.size * x.size * (in.channels / groups); }
  double flops() const {
    return 2.0 * static_cast<double>(out.batch * out.pixels() * out.channels) * static_cast<double>(depth());
  }
  Range input_rows(Range rows) const;

  Extent in;
  Extent out;
  WindowAxis y;
  WindowAxis x;
  int64_t groups = 1;
};

// The stretches of a window that are contiguous in memory.
int64_t run_length(const ConvGeometry& g, bool planar = false);
// The transpose in front of a first layer, which the layer can do without. Null if there is none.
Node* planar_source(const Target& target, const Node& node);

// One panel of one group.
struct FilterPart {
  Range channels;
  int64_t first_input;
  int64_t first_column;  // Among the packed columns of all groups.
};
std::vector<FilterPart> filter_parts(const ConvGeometry& g, const Panels& panels);

bool has_constant_weights(const Node& node);
// What the number of panels should be a multiple of. It does not depend on the image, so all plans share one packing.
int panel_multiple(const Target& target, int64_t weights);

}  // namespace dunnock::cpu
