#include <numbers>

#include "backends/cpu/float_weights.h"
#include "backends/cpu/winograd.h"

namespace dunnock::cpu {
namespace {

// Cycles to transform one vector of channels of one tile, in either direction.
double transform_cycles(int tile) {
  return tile == 4 ? 130 : 45;
}

// Those of simd/winograd.cc.
std::vector<double> points_for(int tile) {
  constexpr double kRoot = std::numbers::sqrt2;
  return tile == 4 ? std::vector{0.0, 1 / kRoot, -1 / kRoot, kRoot, -kRoot} : std::vector{0.0, 1.0, -1.0};
}

}  // namespace

// Row p evaluates a filter at point p, and divides by the product of the distances to the other points.
std::vector<float> filter_matrix(const std::vector<double>& points, int64_t taps) {
  std::vector<float> rows;
  for (const double p : points) {
    double entry = 1;
    for (const double other : points) entry /= other != p ? p - other : 1;
    for (int64_t tap = 0; tap < taps; ++tap, entry *= p) rows.push_back(static_cast<float>(entry));
  }
  rows.resize(rows.size() + taps);
  rows.back() = 1;
  return rows;
}

ConvGeometry point_product(const ConvGeometry& g, int tile) {
  ConvGeometry product = g;
  product.y = product.x = {};
  product.out.height = ceil_div(g.out.height, tile);
  product.out.width = ceil_div(g.out.width, tile);
  return product;
}

bool fits_winograd(const ConvGeometry& g) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.size == kWinogradTaps && axis.stride == 1 && axis.dilation == 1;
  };
  return g.groups == 1 && fits(g.y) && fits(g.x);
}

double winograd_cycles(const Target& target, const ConvGeometry& g, int tile, int64_t images) {
  const ConvGeometry product = point_product(g, tile);
  const int64_t vectors = (target.padded(g.in.channels) + target.padded(g.out.channels)) / target.simd().lanes;
  const double each =
      PanelFormat::best(target, product).cycles(target, product, kFarBytesPerCycle * static_cast<double>(images));
  return (tile + 2) * (tile + 2) * each + static_cast<double>(product.out.pixels() * vectors) * transform_cycles(tile);
}

// Both sets of points of a block stay in the cache, unless that would mean reading large weights more often.
TileBlocks::TileBlocks(const Target& target, int64_t tiles, int64_t points, int64_t in_words, int64_t out_words,
                       int64_t weight_bytes) {
  const int64_t fitting = target.cache_bytes() * 3 / 8 / (points * (in_words + out_words) * kFloatBytes);
  size = std::min(tiles, std::clamp<int64_t>(fitting / 6 * 6, weight_bytes > target.cache_bytes() ? 56 : 18, 96));
  in_pitch = point_pitch(size * in_words);
  out_pitch = point_pitch(size * out_words);
  out_offset = points * in_pitch;
  end = out_offset + points * out_pitch;
}

WinogradTiles::WinogradTiles(Target& target, const ConvGeometry& g, int tile)
    : tile(tile),
      side(tile + 2),
      points(side * side),
      across(ceil_div(g.out.width, tile)),
      per_image(across * ceil_div(g.out.height, tile)),
      simd_(target.simd()),
      g_(g),
      zeros_(target.pack_bias({}, std::max(g.in.channels, g.out.channels))),
      filter_matrix_(filter_matrix(points_for(tile), kWinogradTaps)) {}

void WinogradTiles::transform_input(const Image& in, int64_t number, float* out, int64_t pitch) const {
  const Place at = place(number);
  WinogradInputArgs args;
  list_pixels(in, g_.in, {at.image, at.top - g_.y.pad_before, at.left - g_.x.pad_before}, side, 0, zeros(),
              args.pixels);
  args.tile = tile;
  args.points = out;
  args.point_pitch = pitch;
  args.channels = g_.in.channels;
  args.ahead = 2 * in.pitch * tile;
  simd_.winograd_input(args);
}

void WinogradTiles::transform_gradient(const Image& dy, int64_t number, Range channels, float* out,
                                       int64_t pitch) const {
  WinogradInputArgs args;
  list_pixels(dy, g_.out, place(number), tile, channels.begin, zeros(), args.pixels);
  args.tile = tile;
  args.points = out;
  args.point_pitch = pitch;
  args.channels = channels.size();
  simd_.winograd_gradient(args);
}

void WinogradTiles::transform_filters(const Rows& planes, bool backwards, bool adds) const {
  simd_.winograd_filters({planes, tile, filter_matrix_.data(), backwards, adds});
}

}  // namespace dunnock::cpu
