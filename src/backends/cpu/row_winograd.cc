// Convolution by Winograd's algorithm down the rows alone. Eight lines of the input become eight points, each is
// convolved along the line on the GEMM core, and they give 9 - n lines of a filter with n taps.
//
// The taps of a taller or a strided filter are dealt into chunks of n. Each chunk has lines of its own, which add to
// the depth of the products.
#include "backends/cpu/float_weights.h"
#include "backends/cpu/padded_band.h"
#include "backends/cpu/tile_repair.h"
#include "backends/cpu/winograd.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kMaxChunkTaps = 5;
// To transform a vector of a tile, in either direction, and for each call that does so.
constexpr double kLineCycles = 14;
constexpr double kLineCallCycles = 60;

// How a convolution is cut up for one size of tile.
struct RowForm {
  RowForm(const Target& target, const ConvGeometry& g, int tile, bool planar)
      : tile(tile),
        taps(kLinePoints + 1 - tile),
        first_taps(deal_taps(g.y, taps)),
        product(product_of(g)),
        format(planar ? PanelFormat(target, 1) : PanelFormat::best(target, product)) {}

  // The taps of a chunk are a stride apart.
  static std::vector<int64_t> deal_taps(const WindowAxis& y, int64_t taps) {
    std::vector<int64_t> firsts;
    for (int64_t tap = 0; tap < y.size; ++tap) {
      if (tap / y.stride % taps == 0) firsts.push_back(tap);
    }
    return firsts;
  }

  ConvGeometry product_of(ConvGeometry g) const {
    g.y = {};
    g.y.size = g.y.stride = std::ssize(first_taps);
    g.out.height = ceil_div(g.out.height, tile);
    g.in.height = g.out.height * g.y.size;
    return g;
  }

  double cycles(const Target& target) const {
    const int64_t lanes = target.simd().lanes;
    const int64_t panels = product.groups * ceil_div(product.out.channels / product.groups, lanes * kMaxPanelVectors);
    const int64_t vectors = product.y.size * ceil_div(product.in.width * product.in.channels, lanes) +
                            product.out.width * product.groups * ceil_div(product.out.channels / product.groups, lanes);
    return kLinePoints * format.cycles(target, product, kFarBytesPerCycle) +
           static_cast<double>(product.out.height) * (kLineCycles * static_cast<double>(vectors) +
                                                      kLineCallCycles * static_cast<double>(product.y.size + panels));
  }

  int tile;
  int64_t taps;  // Of a chunk.
  std::vector<int64_t> first_taps;
  ConvGeometry product;  // At one point, with a row for each tile.
  PanelFormat format;
};

class RowWinogradLayer final : public Layer {
 public:
  RowWinogradLayer(Target& target, const Node& node, const Nodes& tail, int tile, bool planar)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        planar_(planar),
        form_(target, g_, tile, planar),
        view_(node, *target.offered),
        repair_(node, view_, planar),
        steps_(form_.product.depth(), run_length(form_.product, planar), form_.format.step()),
        panels_(simd_, steps_.count(), g_.out.channels / g_.groups,
                panel_multiple(target, g_.depth() * g_.out.channels), form_.format.narrow_unit()),
        parts_(filter_parts(g_, panels_)),
        column_bytes_(form_.format.column_bytes(steps_)) {
    channel_parts = std::ssize(parts_);
    weight_bytes = kLinePoints * g_.groups * panels_.total_width() * column_bytes_;
    weights_ =
        hold(target, view_.source,
             panels_.identity().then("row winograd", tile, g_.y.stride, steps_.identity(), form_.format.identity(),
                                     view_.identity()),
             {weight_bytes, channel_parts, (g_.depth() + steps_.depth()) * panels_.width(0),
              [this](RowReader& from, std::byte* to, Range parts, float* scratch) { pack(from, to, parts, scratch); },
              std::max<int64_t>(weight_bytes - g_.depth() * g_.groups * panels_.total_width() * kFloatBytes, 0)});
    bias_ = hold_bias(target, node.input(2), g_.out.channels + simd_.lanes);
    plan_blocks(target);
    row_step = tile;
    splits_by_channel = channel_parts >= target.threads() && form_.product.out.pixels() < g_.out.channels / 2;
    inputs = {{!planar, false}};
    phases = {{"winograd_input"}, {text("winograd_{}x1", tile), g_.flops()}, {"winograd_output"}};
    cycles = form_.cycles(target);
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const int64_t first = call.rows.begin / form_.tile;
    const int64_t count = ceil_div(call.rows.end, form_.tile) - first;
    const int64_t blocks = ceil_div(count, band_->rows());
    for (int64_t i = 0; i < blocks; ++i) {
      const Range share = share_of(count, i, blocks);
      for (int64_t x = 0; x < g_.out.width; x += block_columns_)
        run_block(call, {first + share.begin, first + share.end}, {x, std::min(x + block_columns_, g_.out.width)});
    }
  }

  const Epilogue epilogue;

 private:
  // A block is some whole tiles, or some columns of one. Large weights are read once for more of them.
  void plan_blocks(const Target& target) {
    const int64_t pixels = weight_bytes > target.cache_bytes() / 2 ? kRowsPerBlock * 4 / 3 : kRowsPerBlock / 2;
    block_columns_ = ceil_div(g_.out.width, std::max<int64_t>(g_.out.width / pixels, 1));
    ConvGeometry block = form_.product;
    block.out.width = block_columns_;
    block.in.width = g_.x.reach({0, block_columns_}).size();
    block.x.pad_before = block.x.pad_after = 0;
    band_.emplace(block, planar_ ? Planes::kept : Planes::none, Converter(simd_, DType::f32, DType::f32), steps_,
                  block_columns_ < g_.out.width ? 1 : ceil_div(pixels, block_columns_));
    out_pitch_ = target.padded(panels_.width(0));
    in_point_pitch_ = point_pitch(band_->bytes() / kFloatBytes);
    out_point_pitch_ = point_pitch(band_->rows() * block_columns_ * out_pitch_);
    scratch_floats = kLinePoints * (in_point_pitch_ + out_point_pitch_);
  }

  int64_t width_of(int64_t part) const { return panels_.width(part % panels_.count()); }

  // [part][point][depth][the part's width], so that a run reads it from front to back.
  int64_t weight_offset(int64_t part, int64_t point) const {
    return (kLinePoints * parts_[part].first_column + point * width_of(part)) * column_bytes_;
  }

  void pack(RowReader& filters, std::byte* packed, Range parts, float* taps) const {
    const std::vector<float> matrix = filter_matrix({0, 1, -1, 2, -2, 0.5, -0.5}, form_.taps);
    for (int64_t part = parts.begin; part < parts.end; ++part) {
      const int64_t plane = g_.depth() / g_.y.size * width_of(part);
      float* const panel = taps + g_.y.size * plane;
      view_.copy_panel(simd_, filters, parts_[part].channels, taps, width_of(part));
      for (int64_t point = 0; point < kLinePoints; ++point) {
        for (int64_t chunk = 0; chunk < std::ssize(form_.first_taps); ++chunk) {
          int32_t sources[kMaxChunkTaps] = {};
          float factors[kMaxChunkTaps] = {};
          for (int64_t i = 0, tap = form_.first_taps[chunk]; i < form_.taps && tap < g_.y.size; ++i, tap += g_.y.stride)
            std::tie(sources[i], factors[i]) = std::pair(tap, matrix[point * form_.taps + i]);
          simd_.blend({{taps, plane, panel + chunk * plane, 0, 1, plane}, sources, factors, form_.taps});
        }
        form_.format.pack(panel, steps_, width_of(part), packed + weight_offset(part, point));
      }
    }
  }

  Range rows_of(Range tiles) const {
    return {tiles.begin * form_.tile, std::min(tiles.end * form_.tile, g_.out.height)};
  }

  void run_block(const LayerCall& call, Range tiles, Range columns) const {
    float* products = call.scratch + kLinePoints * in_point_pitch_;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      for (int64_t chunk = 0; chunk < std::ssize(form_.first_taps); ++chunk)
        transform_input(call, tile, chunk, g_.x.reach(columns), (tile - tiles.begin) * form_.product.y.size + chunk);
    }
    call.charge(0);
    for (int64_t i = call.parts.begin; i < call.parts.end; ++i) {
      const Range channels = parts_[i].channels;
      for (int64_t point = 0; point < kLinePoints; ++point) {
        form_.format.multiply(band_->windows(call.scratch + point * in_point_pitch_).from_column(parts_[i].first_input),
                              weights_.in<std::byte>(call) + weight_offset(i, point), tiles.size() * columns.size(),
                              steps_, channels.size(), products + point * out_point_pitch_, out_pitch_, {});
      }
      call.charge(1);
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile)
        transform_output(call, tile, columns, channels, products + (tile - tiles.begin) * columns.size() * out_pitch_);
      if (epilogue.has_program()) run_epilogue(call, rows_of(tiles), columns, channels);
      call.charge(2);
    }
  }

  // Writes one line of the band at each point, from the input's columns in `reach`.
  void transform_input(const LayerCall& call, int64_t tile, int64_t chunk, Range reach, int64_t line) const {
    const Image& in = call.inputs[0];
    const int64_t pixel = band_->pixel_size();
    const auto within = [&](int64_t x) { return std::clamp(x, reach.begin, reach.end); };
    const Range inside = {within(0), within(g_.in.width)};
    // Past this row the taps are 0, and the rows may not exist yet.
    const int64_t end = g_.input_rows(rows_of({tile, tile + 1})).end;
    LineInputArgs args = {.point_pitch = in_point_pitch_};
    for (int64_t plane = 0; plane < g_.in.channels / pixel; ++plane) {
      for (const Range part : {Range{reach.begin, inside.begin}, inside, Range{inside.end, reach.end}}) {
        if (part.empty()) continue;
        const bool is_padding = part.begin < 0 || part.begin >= g_.in.width;
        for (int i = 0; i < kLinePoints; ++i) {
          const int64_t y = g_.y.position(tile * form_.tile + i, form_.first_taps[chunk]);
          args.lines[i] =
              is_padding || y < 0 || y >= end ? nullptr
              : planar_ ? reinterpret_cast<float*>(in.data) + (plane * g_.in.height + y) * g_.in.width + part.begin
                        : in.row(y) + part.begin * in.pitch;
        }
        float* to = call.scratch + band_->line_offset(plane, line) + (part.begin - reach.begin) * pixel;
        const bool is_dense = planar_ || is_padding || in.pitch == pixel;
        args.pixels = {
            nullptr, in.pitch, to, pixel, is_dense ? 1 : part.size(), is_dense ? part.size() * pixel : pixel};
        simd_.lines_to_points(args);
      }
    }
  }

  void transform_output(const LayerCall& call, int64_t tile, Range columns, Range channels,
                        const float* products) const {
    const Range rows = rows_of({tile, tile + 1});
    LineOutputArgs args = {form_.tile,
                           static_cast<int>(rows.size()),
                           {products, out_pitch_, nullptr, call.out.pitch, columns.size(), channels.size()},
                           out_point_pitch_};
    for (int64_t i = 0; i < rows.size(); ++i) {
      args.finish = epilogue.finish(call, bias_.in(call), rows.begin + i, columns.begin, channels.begin);
      args.lines[i] = call.out.row(rows.begin + i) + columns.begin * call.out.pitch + channels.begin;
      args.addends[i] = args.finish.addend;
    }
    if (simd_.points_to_lines(args)) return;
    for (int64_t x = columns.begin; x < columns.end; ++x, products += out_pitch_)
      repair_.redo(call, epilogue, bias_.in(call),
                   {0, rows, {x, x + 1}, channels, products, kLinePoints, out_point_pitch_});
  }

  void run_epilogue(const LayerCall& call, Range rows, Range columns, Range channels) const {
    if (columns.size() < g_.out.width) {
      for (int64_t y = rows.begin; y < rows.end; ++y) epilogue.run(call, y, columns, channels);
      return;
    }
    call.for_each_run(1, rows,
                      [&](Range run) { epilogue.run(call, run.begin, {0, run.size() * g_.out.width}, channels); });
  }

  const Simd& simd_;
  ConvGeometry g_;
  bool planar_;
  RowForm form_;
  FilterView view_;
  TileRepair repair_;
  Steps steps_;
  Panels panels_;
  std::vector<FilterPart> parts_;
  int64_t column_bytes_;
  PackedWeights weights_;
  PackedWeights bias_;
  std::optional<PaddedBand> band_;  // The layout of each point of a block.
  int64_t block_columns_ = 0;
  int64_t out_pitch_ = 0;
  int64_t in_point_pitch_ = 0;
  int64_t out_point_pitch_ = 0;
};

}  // namespace

WinogradChoice best_row_winograd(const Target& target, const ConvGeometry& g, bool planar) {
  WinogradChoice best;
  // In 16 bits, eight points would round too coarsely.
  if (g.y.size <= g.y.stride || g.y.dilation > 1 || target.precision() != DType::f32) return best;
  for (int tile = kLinePoints + 1 - kMaxChunkTaps; tile < kLinePoints; ++tile) {
    const RowForm form(target, g, tile, planar);
    const bool fits =
        kLinePoints * form.product.depth() * g.out.channels * kFloatBytes <= target.economy().largest_weights / 2;
    if (fits && form.cycles(target) < best.cycles) best = {tile, form.cycles(target)};
  }
  return best;
}

Stage row_winograd_stage(Target& target, Node& node, const Nodes& tail, int tile) {
  const bool planar = planar_source(target, node) != nullptr;
  const auto layer = std::make_shared<RowWinogradLayer>(target, node, tail, tile, planar);
  Stage stage = layer->epilogue.complete_convolution(layer, node, planar);
  TileRepair::keep_inputs(*layer);
  return stage;
}

}  // namespace dunnock::cpu
