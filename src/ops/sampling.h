// Reading an image at computed, fractional positions.
#pragma once

#include "graph/graph.h"

namespace dunnock {

enum class Interpolation : uint8_t { linear, nearest, cubic };
enum class Outside : uint8_t { zeros, border, reflection };

struct ImageSampling {
  Interpolation interpolation = Interpolation::linear;
  Outside outside = Outside::zeros;
  bool reflects_at_centres = false;  // Mirrors about the centres of the outer pixels, rather than their edges.
};

// `image` is channels-last, and `coordinates` has a tensor [batch, ...] of pixel positions for each spatial axis.
// The result is [batch, ..., channels].
Value sample_image(Value image, const Values& coordinates, const ImageSampling& sampling);

}  // namespace dunnock
