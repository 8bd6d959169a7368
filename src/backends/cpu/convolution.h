// What the layers that slide a window have in common.
#pragma once

#include "backends/cpu/layer.h"
#include "ops/window.h"

namespace dunnock::cpu {

// A convolution, a pool or a matrix product as a 2-D convolution. For a gradient, that of its forward op.
struct ConvGeometry {
  explicit ConvGeometry(const Node& node);

  bool is_pointwise() const;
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

// How far below the peak the GEMM core stays. A tile that is one vector wide needs a load for each multiply-add.
double gemm_slowdown(const Target& target, const ConvGeometry& g);
// Cycles for one image by the direct algorithm, on the GEMM core or by dot products, whichever is faster.
double direct_cycles(const Target& target, const ConvGeometry& g);
// The side of the tile with which Winograd's algorithm is fastest, or 0 if the direct one is faster. Each reading of
// the weights serves `images` images.
int best_winograd_tile(const Target& target, const ConvGeometry& g, int64_t images);

bool has_constant_weights(const Node& node);
// What the number of panels should be a multiple of. It does not depend on the image, so all plans share one packing.
int panel_multiple(const Target& target, int64_t weights);

}  // namespace dunnock::cpu
