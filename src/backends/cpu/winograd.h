// Winograd's algorithm: the choice of its forms, and what they and the gradient of the weights have in common.
#pragma once

#include <cmath>

#include "backends/cpu/convolution.h"

namespace dunnock::cpu {

constexpr int64_t kWinogradTaps = 3;
// The weights of a deep layer come from main memory, at about this rate.
constexpr double kFarBytesPerCycle = 8;

struct WinogradChoice {
  int tile = 0;  // Outputs along an axis.
  double cycles = HUGE_VAL;
};

// It has to take at most this share of the direct algorithm's time, since it also costs memory.
constexpr double kWinogradMargin = 0.85;

// On square tiles, for a 3x3 convolution. Each reading of the weights serves `images` images.
WinogradChoice best_winograd(const Target& target, const ConvGeometry& g, int64_t images);
[[gnu::cold]] Stage winograd_stage(Target& target, Node& node, const Nodes& tail, int tile);
// Down the rows alone, for a window of any size and stride.
WinogradChoice best_row_winograd(const Target& target, const ConvGeometry& g, bool planar);
[[gnu::cold]] Stage row_winograd_stage(Target& target, Node& node, const Nodes& tail, int tile);

// What products of 16-bit integers reach, against those of floats.
constexpr double kShortSpeed = 1.5;
// On integers, where the products are of 16 bits anyway. The results are exact.
WinogradChoice best_integer_winograd(const Target& target, const Node& node);
[[gnu::cold]] Stage integer_winograd_stage(Target& target, Node& node, const Nodes& tail, int tile);

// [point][tap]: what takes a filter to these points, and then to infinity.
std::vector<float> filter_matrix(const std::vector<double>& points, int64_t taps);
// The product at one point of the square form, as a pointwise convolution with a pixel for each tile.
ConvGeometry point_product(const ConvGeometry& g, int tile);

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
  // Calls visit(y, pixels) for each stretch of an output row that the tiles cover.
  template <class Visit>
  void for_each_line(Range tiles, Visit visit) const {
    for (int64_t row = tiles.begin / across; row * across < tiles.end; ++row) {
      const Range pixels = {std::max<int64_t>(tiles.begin - row * across, 0) * tile,
                            std::min((tiles.end - row * across) * tile, g_.out.width)};
      const Place at = place(row * across);
      for (int64_t y = at.top; y < std::min(at.top + tile, g_.out.height); ++y)
        visit(at.image * g_.out.height + y, pixels);
    }
  }
  // For a pixel outside the image.
  const float* zeros() const { return floats_of(zeros_); }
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

// In words. An odd number of cache lines keeps the points of a tile out of each other's cache sets.
inline int64_t point_pitch(int64_t words) {
  return round_up(words, 2 * kLineFloats) + kLineFloats;
}

// How many tiles are transformed at a time, and where their points lie. All of it counts words.
struct TileBlocks {
  TileBlocks() = default;
  // Each point of a tile has `in_words` before the products, and `out_words` after them.
  TileBlocks(const Target& target, int64_t tiles, int64_t points, int64_t in_words, int64_t out_words,
             int64_t weight_bytes);

  // Calls visit(block) for equal parts of the tiles.
  template <class Visit>
  void for_each(Range tiles, Visit visit) const {
    const int64_t count = ceil_div(tiles.size(), size);
    for (int64_t i = 0; i < count; ++i) {
      const Range share = share_of(tiles.size(), i, count);
      visit(Range{tiles.begin + share.begin, tiles.begin + share.end});
    }
  }

  int64_t size = 0;
  int64_t in_pitch = 0;  // From point to point.
  int64_t out_pitch = 0;
  int64_t out_offset = 0;
  int64_t end = 0;
};

// Lists the pixels of a square, with `padding` for those outside the image.
template <class T>
void list_pixels(const Image& image, const Extent& extent, WinogradTiles::Place corner, int64_t side, int64_t channel,
                 const T* padding, const T** pixel) {
  for (int64_t y = corner.top; y < corner.top + side; ++y) {
    const T* row = y >= 0 && y < extent.height ? image.row<T>(corner.image * extent.height + y) + channel : nullptr;
    for (int64_t x = corner.left; x < corner.left + side; ++x)
      *pixel++ = row != nullptr && x >= 0 && x < extent.width ? row + x * image.pitch : padding;
  }
}

}  // namespace dunnock::cpu
