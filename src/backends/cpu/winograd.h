// What Winograd's algorithm has in common for a 3x3 convolution and for the gradient of its weights.
#pragma once

#include "backends/cpu/convolution.h"

namespace dunnock::cpu {

constexpr int64_t kWinogradTaps = 3;

bool fits_winograd(const ConvGeometry& g);
// For one image, if each reading of the weights serves `images` of them.
double winograd_cycles(const Target& target, const ConvGeometry& g, int tile, int64_t images = 1);

// Tiles are numbered row by row through images that lie one below the other.
class WinogradTiles {
 public:
  struct Place {
    int64_t image;
    int64_t top;  // In the image's output, as is `left`.
    int64_t left;
  };

  WinogradTiles(Target& target, const ConvGeometry& g, int tile);

  Place place(int64_t number) const {
    return {number / per_image, number % per_image / across * tile, number % across * tile};
  }
  // For a pixel outside the image.
  const float* zeros() const { return floats_of(zeros_); }
  // The pixel at this place in the padded input.
  const float* input_pixel(const Image& in, int64_t image, int64_t y, int64_t x) const;
  void transform_input(const Image& in, int64_t number, float* points, int64_t pitch) const;
  // The adjoint of the output's transform, on some channels.
  void transform_gradient(const Image& dy, int64_t number, Range channels, float* points, int64_t pitch) const;
  // From the 3x3 planes of a filter to a plane for each point, or by the adjoint from those back.
  void transform_filters(const Rows& planes, bool backwards = false, bool adds = false) const;

  int tile;
  int64_t side;
  int64_t points;
  int64_t across;  // Tiles in a row.
  int64_t per_image;

 private:
  const Simd& simd_;
  ConvGeometry g_;
  Tensor zeros_;
  std::vector<float> filter_matrix_;  // [side][taps]
};

}  // namespace dunnock::cpu
