// The algorithms for the gradient of a layer's weights. Each cuts the sum over all pixels into units.
#pragma once

#include "backends/cpu/convolution.h"

namespace dunnock::cpu {

class WeightSums {
 public:
  struct Call {
    // The images of each lie one below the other.
    Image x;
    Image dy;
    Range units;
    Range parts;
    float* weights;  // As WeightGradient gives them. The call overwrites the columns of its parts.
    float* bias;     // Null if it is not wanted.
    float* scratch;
  };

  virtual ~WeightSums() = default;
  // The bits do not depend on how the parts are dealt out.
  virtual void run(const Call& call) const = 0;

  const char* name = "";
  int64_t units = 0;
  int64_t parts = 0;  // Shares of the output channels.
  int64_t scratch_floats = 0;
};

std::unique_ptr<WeightSums> direct_weight_sums(const Target& target, const ConvGeometry& g);
std::unique_ptr<WeightSums> depthwise_weight_sums(const Target& target, const ConvGeometry& g);
// Null if the direct algorithm is faster.
std::unique_ptr<WeightSums> winograd_weight_sums(Target& target, const ConvGeometry& g);

}  // namespace dunnock::cpu
