// The gradient of 3x3 weights by Winograd's algorithm. Tiles of x and of dy are transformed, their products are summed
// over the tiles point by point, and the sums are transformed back to taps.
#include "backends/cpu/float_weights.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/weight_gradient.h"
#include "backends/cpu/winograd.h"

namespace dunnock::cpu {
namespace {

// Tiles in a unit. Transforming the sums back costs as much as a few more would.
constexpr int64_t kBlock = 64;
// Input channels whose sums are made together.
constexpr int64_t kRows = 48;

class WinogradSums final : public WeightSums {
 public:
  WinogradSums(Target& target, const ConvGeometry& g, int tile)
      : simd_(target.simd()),
        g_(g),
        tiles_(target, g, tile),
        panels_(simd_, kBlock, g.out.channels),
        // Odd numbers of cache lines keep tiles and points out of each other's cache sets.
        x_pitch_(round_up(g.in.channels, kMaxLanes) | kMaxLanes),
        x_point_pitch_(kBlock * x_pitch_ + kMaxLanes),
        dy_point_pitch_(kBlock * panels_.width(0) + kMaxLanes),
        sum_point_pitch_(kRows * panels_.width(0) + kMaxLanes) {
    name = "winograd_weight_gradient";
    units = ceil_div(g.out.batch * tiles_.per_image, kBlock);
    parts = panels_.count();
    scratch_floats = tiles_.points * (x_point_pitch_ + dy_point_pitch_ + sum_point_pitch_);
    for (int64_t i = 0; i < kBlock; ++i) offsets_[i] = static_cast<int32_t>(i * x_pitch_);
  }

  void run(const Call& call) const override {
    for (int64_t unit = call.units.begin; unit < call.units.end; ++unit) {
      const Range block = share_of(g_.out.batch * tiles_.per_image, unit, units);
      for (int64_t i = 0; i < block.size(); ++i)
        tiles_.transform_input(call.x, block.begin + i, call.scratch + i * x_pitch_, x_point_pitch_);
      Ahead ahead = next_rows(call, block);
      for (int64_t part = call.parts.begin; part < call.parts.end; ++part)
        add_panel(call, block, panels_.columns(part), unit > call.units.begin, ahead);
    }
  }

 private:
  // What the products of one unit fetch for the next: a stretch of x and one of dy, a step of each in turn.
  struct Ahead {
    const std::byte* next[2];
    int64_t step[2];
  };

  Ahead next_rows(const Call& call, Range block) const {
    const WinogradTiles::Place from = tiles_.place(block.end);
    const int64_t products = call.parts.size() * ceil_div(g_.in.channels, kRows) * tiles_.points / 2;
    const auto step = [&](const Image& image) {
      return ceil_div((block.size() + tiles_.across) * tiles_.tile * image.row_pitch * image.size,
                      tiles_.across * products);
    };
    return {{call.x.at(from.image * g_.in.height + from.top), call.dy.at(from.image * g_.out.height + from.top)},
            {step(call.x), step(call.dy)}};
  }

  void add_panel(const Call& call, Range block, Range columns, bool adds, Ahead& ahead) const {
    const int64_t width = round_up(columns.size(), simd_.lanes);
    float* dy = call.scratch + tiles_.points * x_point_pitch_;
    float* sums = dy + tiles_.points * dy_point_pitch_;
    for (int64_t i = 0; i < block.size(); ++i)
      tiles_.transform_gradient(call.dy, block.begin + i, columns, dy + i * width, dy_point_pitch_);
    const int64_t bands = ceil_div(g_.in.channels, kRows);
    for (int64_t band = 0; band < bands; ++band) {
      const Range rows = share_of(g_.in.channels, band, bands, 2);
      for (int64_t point = 0; point < tiles_.points; ++point) {
        simd_.gemm({call.scratch + point * x_point_pitch_ + rows.begin,
                    1,
                    nullptr,
                    offsets_.data(),
                    dy + point * dy_point_pitch_,
                    sums + point * sum_point_pitch_,
                    width,
                    rows.size(),
                    block.size(),
                    width,
                    {},
                    ahead.next[point % 2],
                    ahead.step[point % 2]});
        ahead.next[point % 2] += ahead.step[point % 2];
      }
      for (int64_t row = 0; row < rows.size(); ++row) {
        tiles_.transform_filters(
            {sums + row * width, sum_point_pitch_, call.weights + (rows.begin + row) * g_.out.channels + columns.begin,
             g_.in.channels * g_.out.channels, 0, columns.size()},
            true, adds);
      }
    }
    if (call.bias != nullptr) add_bias(call, block, columns, adds);
  }

  void add_bias(const Call& call, Range block, Range columns, bool adds) const {
    if (!adds) std::fill_n(call.bias + columns.begin, columns.size(), 0);
    for (int64_t tile = block.begin; tile < block.end;) {
      const WinogradTiles::Place at = tiles_.place(tile);
      const int64_t count = std::min(block.end - tile, tiles_.across - tile % tiles_.across);
      for (int64_t y = at.top; y < std::min(at.top + tiles_.tile, g_.out.height); ++y) {
        simd_.column_sums({{call.dy.at(at.image * g_.out.height + y, at.left, columns.begin), call.dy.pitch},
                           {},
                           nullptr,
                           std::min(count * tiles_.tile, g_.out.width - at.left),
                           columns.size(),
                           call.bias + columns.begin});
      }
      tile += count;
    }
  }

  const Simd& simd_;
  ConvGeometry g_;
  WinogradTiles tiles_;
  Panels panels_;
  int64_t x_pitch_;
  int64_t x_point_pitch_;
  int64_t dy_point_pitch_;
  int64_t sum_point_pitch_;
  std::array<int32_t, kBlock> offsets_{};
};

}  // namespace

std::unique_ptr<WeightSums> winograd_weight_sums(Target& target, const ConvGeometry& g) {
  const WinogradChoice best = best_winograd(target, g, g.out.batch);
  const bool pays = best.cycles < kWinogradMargin * PanelFormat::best(target, g).cycles(target, g);
  return pays ? std::make_unique<WinogradSums>(target, g, best.tile) : nullptr;
}

}  // namespace dunnock::cpu
