// 3x3 convolution by Winograd's algorithm: tiles are transformed, multiplied point by point on the GEMM core, and
// transformed back. F(4, 3) needs a quarter of the multiplications, and four times the weights.
#include <cmath>
#include <mutex>
#include <numbers>

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/float_weights.h"
#include "backends/cpu/padded_band.h"
#include "backends/cpu/panels.h"
#include "eval/known.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kTaps = 3;
// The weights of a deep layer come from main memory, at about this rate.
constexpr double kWeightFloatsPerCycle = 2;

// Cycles to transform one vector of channels of one tile, in either direction.
double transform_cycles(int tile) {
  return tile == 4 ? 130 : 45;
}

// Row p evaluates a filter at point p, and divides by the product of the distances to the other points.
// The points are those of simd/winograd.cc.
std::vector<std::array<float, kTaps>> filter_transform(int tile) {
  constexpr double kRoot = std::numbers::sqrt2;
  const std::vector<double> points =
      tile == 4 ? std::vector{0.0, 1 / kRoot, -1 / kRoot, kRoot, -kRoot} : std::vector{0.0, 1.0, -1.0};
  std::vector<std::array<float, kTaps>> rows;
  for (const double p : points) {
    double distances = 1;
    for (const double other : points) distances *= other != p ? p - other : 1;
    rows.push_back(
        {static_cast<float>(1 / distances), static_cast<float>(p / distances), static_cast<float>(p * p / distances)});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

double winograd_cycles(const Target& target, const ConvGeometry& g, int tile) {
  const auto tiles = static_cast<double>(ceil_div(g.out.height, tile) * ceil_div(g.out.width, tile));
  const auto weights =
      static_cast<double>(int64_t{tile + 2} * (tile + 2) * g.in.channels * target.padded(g.out.channels));
  const auto vectors =
      static_cast<double>(target.padded(g.in.channels) + target.padded(g.out.channels)) / target.simd().lanes;
  const double speed = PanelFormat(target, g.in.channels).speed();
  const double floats = weights * static_cast<double>(size_of(target.precision())) / sizeof(float);
  return std::max(gemm_slowdown(target, g) * target.arithmetic_cycles(2 * tiles * weights) / speed,
                  floats / kWeightFloatsPerCycle) +
         tiles * vectors * transform_cycles(tile);
}

class WinogradLayer final : public Layer {
 public:
  WinogradLayer(Target& target, const Node& node, const Nodes& tail, int tile)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        tile_(tile),
        side_(tile + 2),
        points_(side_ * side_),
        across_(ceil_div(g_.out.width, tile)),
        panels_(simd_, g_.in.channels, g_.out.channels, panel_multiple(target, g_.in.channels * g_.out.channels)),
        format_(target, g_.in.channels),
        steps_(g_.in.channels, g_.in.channels, format_.step()),
        column_bytes_(format_.column_bytes(steps_)),
        convert_(simd_, DType::f32, format_.operand()),
        source_(constant_of(node.input(1))) {
    weights_ = target.pack(node.input(1), panels_.identity().then("winograd", tile, format_.identity()),
                           points_ * target.padded(g_.out.channels) * column_bytes_ / 4,
                           [&](const float* from, float* to) { pack(from, reinterpret_cast<std::byte*>(to)); });
    for (int64_t step = 0; convert_.changes_type() && step < steps_.count(); ++step)
      offsets_.push_back(static_cast<int32_t>(steps_.first_term(step)));
    bias_ = target.pack_bias(node.input(2), g_.out.channels);
    zeros_ = target.pack_bias({}, std::max(g_.in.channels, g_.out.channels));
    weight_bytes = weights_.type().bytes();

    // Both sets of points of a block stay in the cache, unless that would mean reading large weights more often.
    const int64_t tiles = across_ * ceil_div(g_.out.height, tile);
    in_pitch_ = target.padded(g_.in.channels);
    const int64_t tile_bytes =
        points_ * (in_pitch_ * convert_.size() + panels_.width(0) * static_cast<int64_t>(sizeof(float)));
    const int64_t fitting = target.cache_bytes() * 3 / 8 / tile_bytes;
    block_ = std::min(tiles, std::clamp<int64_t>(fitting / 6 * 6, weight_bytes > target.cache_bytes() ? 56 : 18, 96));
    // An odd number of cache lines keeps the points of a tile out of each other's cache sets.
    in_point_pitch_ = round_up(block_ * in_pitch_ * convert_.size() / 4, 32) + 16;
    out_point_pitch_ = round_up(block_ * panels_.width(0), 32) + 16;
    scratch_floats = points_ * (in_point_pitch_ + out_point_pitch_) + panels_.width(0) + kMaxLanes * kMaxPanelVectors;
    wide_offset_ = scratch_floats;
    if (convert_.changes_type()) scratch_floats += points_ * (in_pitch_ + kMaxLanes);

    row_step = tile;
    channel_parts = panels_.count();
    splits_by_channel = channel_parts >= target.threads() && tiles < g_.out.channels / 2;
    inputs = {{true, false}};
    phases = {{"winograd_input"}, {text("winograd_{}x{}", tile, tile), g_.flops()}, {"winograd_output"}};
    cycles = winograd_cycles(target, g_, tile);
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const int64_t first = call.rows.begin / tile_ * across_;
    const int64_t count = ceil_div(call.rows.end, tile_) * across_ - first;
    const int64_t blocks = ceil_div(count, block_);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range share = share_of(count, i, blocks);
      run_block(call, {first + share.begin, first + share.end});
    }
  }

  const Epilogue epilogue;

 private:
  // [panel][point][channel][the panel's width], so that a run reads it from front to back.
  void pack(const float* filters, std::byte* packed) const {
    const auto transform = filter_transform(tile_);
    const int64_t channels = g_.in.channels;
    std::vector<float> taps;
    std::vector<float> blended(channels * panels_.width(0));
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const Range columns = panels_.columns(panel);
      const int64_t plane = channels * panels_.width(panel);
      taps.assign(kTaps * kTaps * plane, 0);
      simd_.transpose({filters + columns.begin * g_.depth(), g_.depth(), taps.data(), panels_.width(panel),
                       columns.size(), g_.depth()});
      for (int64_t point = 0; point < points_; ++point) {
        constexpr int32_t kAll[] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
        float factors[kTaps * kTaps];
        for (const int tap : kAll)
          factors[tap] = transform[point / side_][tap / kTaps] * transform[point % side_][tap % kTaps];
        simd_.blend({{taps.data(), plane, blended.data(), 0, 1, plane}, kAll, factors, kTaps * kTaps});
        format_.pack(blended.data(), steps_, panels_.width(panel), packed + weight_offset(panel, point));
      }
    }
  }

  int64_t weight_offset(int64_t panel, int64_t point) const {
    return (points_ * panels_.columns(panel).begin + point * panels_.width(panel)) * column_bytes_;
  }

  void run_block(const LayerCall& call, Range tiles) const {
    float* in_points = call.scratch;
    float* out_points = in_points + points_ * in_point_pitch_;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      float* points = in_points + (tile - tiles.begin) * in_pitch_ * convert_.size() / 4;
      if (!convert_.changes_type()) {
        transform_input(call.inputs[0], tile, points, in_point_pitch_);
        continue;
      }
      float* wide = call.scratch + wide_offset_;
      transform_input(call.inputs[0], tile, wide, in_pitch_ + kMaxLanes);
      convert_({reinterpret_cast<std::byte*>(wide), in_pitch_ + kMaxLanes, reinterpret_cast<std::byte*>(points),
                2 * in_point_pitch_, points_, in_pitch_});
    }
    call.charge(0);
    for (int64_t panel = call.parts.begin; panel < call.parts.end; ++panel) {
      const int64_t width = panels_.width(panel);
      const Range channels = panels_.columns(panel);
      const std::byte* weights = weights_.data() + weight_offset(panel, 0);
      for (int64_t point = 0; point < points_; ++point) {
        const LeftMatrix a = {in_points + point * in_point_pitch_, in_pitch_, nullptr,
                              offsets_.empty() ? nullptr : offsets_.data(), convert_.size()};
        format_.multiply(a, weights + point * width * column_bytes_, tiles.size(), steps_, width,
                         out_points + point * out_point_pitch_, width, {});
      }
      call.charge(1);
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        transform_output(call, tile, out_points + (tile - tiles.begin) * width, channels);
      }
      if (epilogue.has_program()) run_epilogue(call, tiles, channels);
      call.charge(2);
    }
  }

  // The pixel at this place in the padded input.
  const float* input_pixel(const Image& in, int64_t y, int64_t x) const {
    y -= g_.y.pad_before;
    x -= g_.x.pad_before;
    return y >= 0 && y < g_.in.height && x >= 0 && x < g_.in.width ? in.row(y) + x * in.pitch : floats_of(zeros_);
  }

  void transform_input(const Image& in, int64_t tile, float* points, int64_t pitch) const {
    WinogradInputArgs args;
    const int64_t top = tile / across_ * tile_ - g_.y.pad_before;
    const int64_t left = tile % across_ * tile_ - g_.x.pad_before;
    const float** pixel = args.pixels;
    for (int64_t y = top; y < top + side_; ++y) {
      const float* row = y >= 0 && y < g_.in.height ? in.row(y) : nullptr;
      for (int64_t x = left; x < left + side_; ++x) {
        *pixel++ = row != nullptr && x >= 0 && x < g_.in.width ? row + x * in.pitch : floats_of(zeros_);
      }
    }
    args.tile = tile_;
    args.points = points;
    args.point_pitch = pitch;
    args.channels = g_.in.channels;
    simd_.winograd_input(args);
  }

  void transform_output(const LayerCall& call, int64_t tile, const float* points, Range channels) const {
    WinogradOutputArgs args;
    const int64_t top = tile / across_ * tile_;
    const int64_t left = tile % across_ * tile_;
    float* discarded = call.scratch + points_ * (in_point_pitch_ + out_point_pitch_);
    for (int64_t y = 0; y < tile_; ++y) {
      const int64_t row = std::min(top + y, g_.out.height - 1);
      args.finish = epilogue.finish(call, floats_of(bias_), row, left, channels.begin);
      float* out = call.out.row(row) + left * call.out.pitch + channels.begin;
      for (int64_t x = 0; x < tile_; ++x) {
        const bool is_inside = top + y < g_.out.height && left + x < g_.out.width;
        args.pixels[y * tile_ + x] = is_inside ? out + x * call.out.pitch : discarded;
        args.addends[y * tile_ + x] = is_inside ? args.finish.addend + x * args.finish.addend_pitch : floats_of(zeros_);
      }
    }
    args.tile = tile_;
    args.points = points;
    args.point_pitch = out_point_pitch_;
    args.channels = channels.size();
    if (!simd_.winograd_output(args)) redo_directly(call.inputs[0], top, left, channels, args);
  }

  // The transforms spread a NaN or an infinity over the whole tile, so such a tile is computed again, tap by tap.
  // Only the channels whose products show one, or are about to, are redone, which keeps the bits independent of the
  // panels.
  void redo_directly(const Image& in, int64_t top, int64_t left, Range channels, const WinogradOutputArgs& args) const {
    std::call_once(loading_, [&] { filters_ = source_->get(); });
    for (int64_t c = 0; c < channels.size(); ++c) {
      float probe = 0;
      for (int64_t point = 0; point < points_; ++point) probe += args.points[point * args.point_pitch + c] * 64;
      for (int pixel = 0; pixel < tile_ * tile_ && !std::isfinite(probe); ++pixel) {
        const float* filter = floats_of(filters_) + (channels.begin + c) * g_.depth();
        float sum = args.finish.bias[c];
        for (int64_t tap = 0; tap < kTaps * kTaps && !std::isnan(sum); ++tap) {
          const float* x = input_pixel(in, top + pixel / tile_ + tap / kTaps, left + pixel % tile_ + tap % kTaps);
          for (int64_t i = 0; i < g_.in.channels && !std::isnan(sum); ++i)
            sum += x[i] * filter[tap * g_.in.channels + i];
        }
        if (args.finish.addend != nullptr) sum += args.addends[pixel][c];
        args.pixels[pixel][c] = std::min(std::max(sum, args.finish.low), args.finish.high);
      }
    }
  }

  void run_epilogue(const LayerCall& call, Range tiles, Range channels) const {
    for (int64_t row = tiles.begin / across_; row * across_ < tiles.end; ++row) {
      const Range pixels = {std::max<int64_t>(tiles.begin - row * across_, 0) * tile_,
                            std::min((tiles.end - row * across_) * tile_, g_.out.width)};
      for (int64_t y = row * tile_; y < std::min((row + 1) * tile_, g_.out.height); ++y)
        epilogue.run(call, y, pixels, channels);
    }
  }

  const Simd& simd_;
  ConvGeometry g_;
  int tile_;
  int64_t side_;
  int64_t points_;
  int64_t across_;  // Tiles in a row.
  Panels panels_;
  PanelFormat format_;
  Steps steps_;
  int64_t column_bytes_;
  Converter convert_;
  std::vector<int32_t> offsets_;
  Tensor weights_;
  Tensor bias_;
  Tensor zeros_;
  int64_t block_;  // Tiles at a time.
  int64_t in_pitch_;
  int64_t in_point_pitch_;
  int64_t out_point_pitch_;
  int64_t wide_offset_;  // Of the points of one tile, before they are narrowed.
  ConstantPtr source_;
  mutable std::once_flag loading_;
  mutable Tensor filters_;
};

}  // namespace

int best_winograd_tile(const Target& target, const Node& node) {
  const ConvGeometry g(node);
  const auto fits = [](const WindowAxis& axis) { return axis.size == kTaps && axis.stride == 1 && axis.dilation == 1; };
  if (g.groups != 1 || !fits(g.y) || !fits(g.x)) return 0;
  // It has to win clearly, since it also costs memory.
  const double direct = 0.85 * direct_cycles(target, g);
  const int tile = winograd_cycles(target, g, 4) < winograd_cycles(target, g, 2) ? 4 : 2;
  return winograd_cycles(target, g, tile) < direct ? tile : 0;
}

Stage winograd_stage(Target& target, Node& node, const Nodes& tail, int tile) {
  const auto layer = std::make_shared<WinogradLayer>(target, node, tail, tile);
  Stage stage = layer->epilogue.complete(layer, {&node}, node.input(0));
  // A tile that is computed again reads the addend again.
  for (InputAccess& input : layer->inputs) input.may_be_output = false;
  return stage;
}

}  // namespace dunnock::cpu
