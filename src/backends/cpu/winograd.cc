// 3x3 convolution by Winograd's algorithm: tiles are transformed, multiplied point by point on the GEMM core, and
// transformed back. F(4, 3) needs a quarter of the multiplications, and four times the weights.
#include "backends/cpu/winograd.h"
#include "backends/cpu/convolution.h"
#include "backends/cpu/float_weights.h"
#include "backends/cpu/padded_band.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/tile_repair.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kTaps = kWinogradTaps;
// An image with fewer tiles than this shares its blocks with the next ones.
constexpr int64_t kFewTiles = 200;

class WinogradLayer final : public Layer {
 public:
  WinogradLayer(Target& target, const Node& node, const Nodes& tail, int tile)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        tiles_(target, g_, tile),
        view_(node, *target.offered),
        format_(PanelFormat::best(target, point_product(g_, tile))),
        panels_(simd_, g_.in.channels, g_.out.channels, panel_multiple(target, g_.in.channels * g_.out.channels),
                format_.narrow_unit()),
        steps_(g_.in.channels, g_.in.channels, format_.step()),
        column_bytes_(format_.column_bytes(steps_)),
        convert_(simd_, DType::f32, format_.operand()),
        repair_(node, view_, false) {
    weight_views = view_.views;
    weight_bytes = tiles_.points * panels_.total_width() * column_bytes_;
    weights_ =
        hold(target, view_.source, panels_.identity().then("winograd", tile, format_.identity()),
             {weight_bytes, panels_.count(),
              (kTaps * kTaps + (format_.is_fp32() ? 0 : tiles_.points)) * g_.in.channels * panels_.width(0),
              [this](RowReader& from, std::byte* to, Range panels, float* scratch) { pack(from, to, panels, scratch); },
              weight_bytes - weight_bytes / tiles_.points * kTaps * kTaps});
    if (steps_.size() > 1) offsets_ = steps_.offsets();
    bias_ = hold_bias(target, node.input(2), g_.out.channels);
    stacks_images = g_.out.batch > 1 && tiles_.per_image < kFewTiles && epilogue.spans_batch(node.output().shape());

    const int64_t tiles = tiles_.per_image * (stacks_images ? g_.out.batch : 1);
    in_pitch_ = target.padded(g_.in.channels);
    out_pitch_ = target.padded(panels_.width(0));
    blocks_ = {target, tiles, tiles_.points, in_pitch_ * convert_.size() / kFloatBytes, out_pitch_, weight_bytes};
    scratch_floats = blocks_.end + out_pitch_ + kMaxLanes * kMaxPanelVectors;
    wide_offset_ = scratch_floats;
    if (convert_.changes_type()) scratch_floats += tiles_.points * (in_pitch_ + kMaxLanes);

    row_step = stacks_images ? g_.out.height : tile;
    channel_parts = panels_.count();
    splits_by_channel = channel_parts >= target.threads() && tiles < g_.out.channels / 2;
    inputs = {{true, false}};
    phases = {{"winograd_input"}, {text("winograd_{}x{}", tile, tile), g_.flops()}, {"winograd_output"}};
    cycles = winograd_cycles(target, g_, tile, stacks_images ? g_.out.batch : 1);
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const auto tiles_before = [&](int64_t y) {
      return y / g_.out.height * tiles_.per_image + ceil_div(y % g_.out.height, tiles_.tile) * tiles_.across;
    };
    blocks_.for_each({tiles_before(call.rows.begin), tiles_before(call.rows.end)},
                     [&](Range tiles) { run_block(call, tiles); });
  }

  const Epilogue epilogue;

 private:
  // [panel][point][channel][the panel's width], so that a run reads it from front to back.
  void pack(RowReader& filters, std::byte* packed, Range panels, float* taps) const {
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
    float* out_points = in_points + blocks_.out_offset;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      float* points = in_points + (tile - tiles.begin) * in_pitch_ * convert_.size() / 4;
      if (!convert_.changes_type()) {
        tiles_.transform_input(call.inputs[0], tile, points, blocks_.in_pitch);
        continue;
      }
      float* wide = call.scratch + wide_offset_;
      tiles_.transform_input(call.inputs[0], tile, wide, in_pitch_ + kMaxLanes);
      convert_({reinterpret_cast<std::byte*>(wide), in_pitch_ + kMaxLanes, reinterpret_cast<std::byte*>(points),
                2 * blocks_.in_pitch, tiles_.points, in_pitch_});
    }
    call.charge(0);
    for (int64_t panel = call.parts.begin; panel < call.parts.end; ++panel) {
      const int64_t width = panels_.width(panel);
      const Range channels = panels_.columns(panel);
      const std::byte* weights = weights_.in<std::byte>(call) + weight_offset(panel, 0);
      for (int64_t point = 0; point < tiles_.points; ++point) {
        const LeftMatrix a = {in_points + point * blocks_.in_pitch, in_pitch_, nullptr,
                              offsets_.empty() ? nullptr : offsets_.data(), convert_.size()};
        format_.multiply(a, weights + point * width * column_bytes_, tiles.size(), steps_, width,
                         out_points + point * blocks_.out_pitch, out_pitch_, {});
      }
      call.charge(1);
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        transform_output(call, tile, out_points + (tile - tiles.begin) * out_pitch_, channels);
      }
      if (epilogue.has_program())
        tiles_.for_each_line(tiles, [&](int64_t y, Range pixels) { epilogue.run(call, y, pixels, channels); });
      call.charge(2);
    }
  }

  void transform_output(const LayerCall& call, int64_t tile, const float* points, Range channels) const {
    WinogradOutputArgs args;
    const auto [image, top, left] = tiles_.place(tile);
    float* discarded = call.scratch + blocks_.end;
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
    args.point_pitch = blocks_.out_pitch;
    args.channels = channels.size();
    if (simd_.winograd_output(args)) return;
    repair_.redo(call, epilogue, bias_.in(call),
                 {image,
                  {top, top + tiles_.tile},
                  {left, left + tiles_.tile},
                  channels,
                  points,
                  tiles_.points,
                  blocks_.out_pitch});
  }

  const Simd& simd_;
  ConvGeometry g_;
  WinogradTiles tiles_;
  FilterView view_;
  PanelFormat format_;
  Panels panels_;
  Steps steps_;
  int64_t column_bytes_;
  Converter convert_;
  TileRepair repair_;
  std::vector<int32_t> offsets_;
  PackedWeights weights_;
  PackedWeights bias_;
  TileBlocks blocks_;
  int64_t in_pitch_;
  int64_t out_pitch_;
  int64_t wide_offset_;  // Of the points of one tile, before they are narrowed.
};

}  // namespace

WinogradChoice best_winograd(const Target& target, const ConvGeometry& g, int64_t images) {
  if (!fits_winograd(g)) return {};
  const auto cycles = [&](int tile) {
    const int64_t bytes = (tile + 2) * (tile + 2) * g.in.channels * g.out.channels * kFloatBytes;
    return bytes > target.economy().largest_weights / 2 ? HUGE_VAL : winograd_cycles(target, g, tile, images);
  };
  const int tile = cycles(4) < cycles(2) ? 4 : 2;
  return {tile, cycles(tile)};
}

Stage winograd_stage(Target& target, Node& node, const Nodes& tail, int tile) {
  const auto layer = std::make_shared<WinogradLayer>(target, node, tail, tile);
  Stage stage = layer->epilogue.complete(layer, {&node}, node.input(0));
  TileRepair::keep_inputs(*layer);
  return stage;
}

}  // namespace dunnock::cpu
