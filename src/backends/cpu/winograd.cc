// 3x3 convolution by Winograd's algorithm: tiles are transformed, multiplied point by point on the GEMM core, and
// transformed back. F(4, 3) needs a quarter of the multiplications, and four times the weights.
#include <cmath>
#include <mutex>

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/filter_view.h"
#include "backends/cpu/float_weights.h"
#include "backends/cpu/padded_band.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/winograd.h"
#include "eval/known.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kTaps = kWinogradTaps;
// An image with fewer tiles than this shares its blocks with the next ones.
constexpr int64_t kFewTiles = 200;

// The plain filters that a tile with a NaN last needed. One copy serves all layers, so such input costs little memory.
class PlainFilters {
 public:
  static Tensor of(const ConstantPtr& source) {
    const std::lock_guard lock(mutex_);
    if (source_.lock() != source) std::tie(filters_, source_) = std::pair(source->get(), source);
    return filters_;
  }

  static void forget(const ConstantPtr& source) {
    const std::lock_guard lock(mutex_);
    if (source && source_.lock() == source) std::tie(filters_, source_) = std::pair(Tensor(), ConstantPtr());
  }

 private:
  static inline std::mutex mutex_;
  static inline std::weak_ptr<const Constant> source_;
  static inline Tensor filters_;
};

class WinogradLayer final : public Layer {
 public:
  WinogradLayer(Target& target, const Node& node, const Nodes& tail, int tile)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        tiles_(target, g_, tile),
        view_(node, *target.offered),
        panels_(simd_, g_.in.channels, g_.out.channels, panel_multiple(target, g_.in.channels * g_.out.channels)),
        format_(target, g_.in.channels),
        steps_(g_.in.channels, g_.in.channels, format_.step()),
        column_bytes_(format_.column_bytes(steps_)),
        convert_(simd_, DType::f32, format_.operand()),
        source_(is_constant(node.input(1)) ? constant_of(node.input(1)) : nullptr) {
    weight_views = view_.views;
    weight_bytes = tiles_.points * target.padded(g_.out.channels) * column_bytes_;
    weights_ = hold(
        target, view_.source, panels_.identity().then("winograd", tile, format_.identity()),
        {weight_bytes, panels_.count(),
         (kTaps * kTaps + (format_.is_fp32() ? 0 : tiles_.points)) * g_.in.channels * panels_.width(0),
         [this](const float* from, std::byte* to, Range panels, float* scratch) { pack(from, to, panels, scratch); },
         weight_bytes - weight_bytes / tiles_.points * kTaps * kTaps});
    for (int64_t step = 0; convert_.changes_type() && step < steps_.count(); ++step)
      offsets_.push_back(static_cast<int32_t>(steps_.first_term(step)));
    bias_ = hold_bias(target, node.input(2), g_.out.channels);
    stacks_images = g_.out.batch > 1 && tiles_.per_image < kFewTiles && epilogue.spans_batch(node.output().shape());

    // Both sets of points of a block stay in the cache, unless that would mean reading large weights more often.
    const int64_t tiles = tiles_.per_image * (stacks_images ? g_.out.batch : 1);
    in_pitch_ = target.padded(g_.in.channels);
    const int64_t tile_bytes =
        tiles_.points * (in_pitch_ * convert_.size() + panels_.width(0) * kFloatBytes);
    const int64_t fitting = target.cache_bytes() * 3 / 8 / tile_bytes;
    block_ = std::min(tiles, std::clamp<int64_t>(fitting / 6 * 6, weight_bytes > target.cache_bytes() ? 56 : 18, 96));
    // An odd number of cache lines keeps the points of a tile out of each other's cache sets.
    in_point_pitch_ = round_up(block_ * in_pitch_ * convert_.size() / 4, 32) + 16;
    out_point_pitch_ = round_up(block_ * panels_.width(0), 32) + 16;
    scratch_floats =
        tiles_.points * (in_point_pitch_ + out_point_pitch_) + panels_.width(0) + kMaxLanes * kMaxPanelVectors;
    wide_offset_ = scratch_floats;
    if (convert_.changes_type()) scratch_floats += tiles_.points * (in_pitch_ + kMaxLanes);

    row_step = stacks_images ? g_.out.height : tile;
    channel_parts = panels_.count();
    splits_by_channel = channel_parts >= target.threads() && tiles < g_.out.channels / 2;
    inputs = {{true, false}};
    phases = {{"winograd_input"}, {text("winograd_{}x{}", tile, tile), g_.flops()}, {"winograd_output"}};
    cycles = winograd_cycles(target, g_, tile, stacks_images ? g_.out.batch : 1);
  }

  ~WinogradLayer() override { PlainFilters::forget(source_); }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const auto tiles_before = [&](int64_t y) {
      return y / g_.out.height * tiles_.per_image + ceil_div(y % g_.out.height, tiles_.tile) * tiles_.across;
    };
    const int64_t first = tiles_before(call.rows.begin);
    const int64_t count = tiles_before(call.rows.end) - first;
    const int64_t blocks = ceil_div(count, block_);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range share = share_of(count, i, blocks);
      run_block(call, {first + share.begin, first + share.end});
    }
  }

  const Epilogue epilogue;

 private:
  // [panel][point][channel][the panel's width], so that a run reads it from front to back.
  void pack(const float* filters, std::byte* packed, Range panels, float* taps) const {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t plane = g_.in.channels * panels_.width(panel);
      float* planes =
          format_.is_fp32() ? reinterpret_cast<float*>(packed + weight_offset(panel, 0)) : taps + kTaps * kTaps * plane;
      view_.copy_panel(simd_, filters, panels_.columns(panel), taps, panels_.width(panel));
      tiles_.transform_filters({taps, plane, planes, plane, 0, plane});
      for (int64_t point = 0; !format_.is_fp32() && point < tiles_.points; ++point)
        format_.pack(planes + point * plane, steps_, panels_.width(panel), packed + weight_offset(panel, point));
    }
  }

  int64_t weight_offset(int64_t panel, int64_t point) const {
    return (tiles_.points * panels_.columns(panel).begin + point * panels_.width(panel)) * column_bytes_;
  }

  void run_block(const LayerCall& call, Range tiles) const {
    float* in_points = call.scratch;
    float* out_points = in_points + tiles_.points * in_point_pitch_;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      float* points = in_points + (tile - tiles.begin) * in_pitch_ * convert_.size() / 4;
      if (!convert_.changes_type()) {
        tiles_.transform_input(call.inputs[0], tile, points, in_point_pitch_);
        continue;
      }
      float* wide = call.scratch + wide_offset_;
      tiles_.transform_input(call.inputs[0], tile, wide, in_pitch_ + kMaxLanes);
      convert_({reinterpret_cast<std::byte*>(wide), in_pitch_ + kMaxLanes, reinterpret_cast<std::byte*>(points),
                2 * in_point_pitch_, tiles_.points, in_pitch_});
    }
    call.charge(0);
    for (int64_t panel = call.parts.begin; panel < call.parts.end; ++panel) {
      const int64_t width = panels_.width(panel);
      const Range channels = panels_.columns(panel);
      const std::byte* weights = weights_.in<std::byte>(call) + weight_offset(panel, 0);
      for (int64_t point = 0; point < tiles_.points; ++point) {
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

  void transform_output(const LayerCall& call, int64_t tile, const float* points, Range channels) const {
    WinogradOutputArgs args;
    const auto [image, top, left] = tiles_.place(tile);
    float* discarded = call.scratch + tiles_.points * (in_point_pitch_ + out_point_pitch_);
    for (int64_t y = 0; y < tiles_.tile; ++y) {
      const int64_t row = image * g_.out.height + std::min(top + y, g_.out.height - 1);
      args.finish = epilogue.finish(call, bias_.in(call), row, left, channels.begin);
      float* out = call.out.row(row) + left * call.out.pitch + channels.begin;
      for (int64_t x = 0; x < tiles_.tile; ++x) {
        const bool is_inside = top + y < g_.out.height && left + x < g_.out.width;
        args.pixels[y * tiles_.tile + x] = is_inside ? out + x * call.out.pitch : discarded;
        args.addends[y * tiles_.tile + x] =
            is_inside ? args.finish.addend + x * args.finish.addend_pitch : tiles_.zeros();
      }
    }
    args.tile = tiles_.tile;
    args.points = points;
    args.point_pitch = out_point_pitch_;
    args.channels = channels.size();
    if (!simd_.winograd_output(args)) redo_directly(call, tiles_.place(tile), channels, args);
  }

  // The transforms spread a NaN or an infinity over the whole tile, so such a tile is computed again, tap by tap.
  // Only the channels whose products show one, or are about to, are redone, which keeps the bits independent of the
  // panels.
  void redo_directly(const LayerCall& call, WinogradTiles::Place at, Range channels,
                     const WinogradOutputArgs& args) const {
    const Tensor plain = source_ ? PlainFilters::of(source_) : Tensor();
    const float* filters = source_ ? floats_of(plain) : call.weights[0].as<float>();
    for (int64_t c = 0; c < channels.size(); ++c) {
      float probe = 0;
      for (int64_t point = 0; point < tiles_.points; ++point) probe += args.points[point * args.point_pitch + c] * 64;
      for (int pixel = 0; pixel < tiles_.tile * tiles_.tile && !std::isfinite(probe); ++pixel) {
        float sum = args.finish.bias[c];
        for (int64_t tap = 0; tap < kTaps * kTaps && !std::isnan(sum); ++tap) {
          const float* x = tiles_.input_pixel(call.inputs[0], at.image, at.top + pixel / tiles_.tile + tap / kTaps,
                                              at.left + pixel % tiles_.tile + tap % kTaps);
          for (int64_t i = 0; i < g_.in.channels && !std::isnan(sum); ++i)
            sum += x[i] * view_.weight(filters, channels.begin + c, tap * g_.in.channels + i);
        }
        if (args.finish.addend != nullptr) sum += args.addends[pixel][c];
        args.pixels[pixel][c] = std::min(std::max(sum, args.finish.low), args.finish.high);
      }
    }
  }

  void run_epilogue(const LayerCall& call, Range tiles, Range channels) const {
    for (int64_t row = tiles.begin / tiles_.across; row * tiles_.across < tiles.end; ++row) {
      const Range pixels = {std::max<int64_t>(tiles.begin - row * tiles_.across, 0) * tiles_.tile,
                            std::min((tiles.end - row * tiles_.across) * tiles_.tile, g_.out.width)};
      const WinogradTiles::Place at = tiles_.place(row * tiles_.across);
      for (int64_t y = at.top; y < std::min(at.top + tiles_.tile, g_.out.height); ++y)
        epilogue.run(call, at.image * g_.out.height + y, pixels, channels);
    }
  }

  const Simd& simd_;
  ConvGeometry g_;
  WinogradTiles tiles_;
  FilterView view_;
  Panels panels_;
  PanelFormat format_;
  Steps steps_;
  int64_t column_bytes_;
  Converter convert_;
  std::vector<int32_t> offsets_;
  PackedWeights weights_;
  PackedWeights bias_;
  int64_t block_;  // Tiles at a time.
  int64_t in_pitch_;
  int64_t in_point_pitch_;
  int64_t out_point_pitch_;
  int64_t wide_offset_;  // Of the points of one tile, before they are narrowed.
  ConstantPtr source_;
};

}  // namespace

int best_winograd_tile(const Target& target, const ConvGeometry& g, int64_t images) {
  if (!fits_winograd(g)) return 0;
  const auto cycles = [&](int tile) {
    const int64_t bytes =
        (tile + 2) * (tile + 2) * g.in.channels * g.out.channels * kFloatBytes;
    return bytes > target.economy().largest_weights / 2 ? HUGE_VAL : winograd_cycles(target, g, tile, images);
  };
  const int tile = cycles(4) < cycles(2) ? 4 : 2;
  // It has to win clearly, since it also costs memory.
  return cycles(tile) < 0.85 * direct_cycles(target, g) ? tile : 0;
}

Stage winograd_stage(Target& target, Node& node, const Nodes& tail, int tile) {
  const auto layer = std::make_shared<WinogradLayer>(target, node, tail, tile);
  Stage stage = layer->epilogue.complete(layer, {&node}, node.input(0));
  // A tile that is computed again reads the addend again.
  for (InputAccess& input : layer->inputs) input.may_be_output = false;
  return stage;
}

}  // namespace dunnock::cpu
