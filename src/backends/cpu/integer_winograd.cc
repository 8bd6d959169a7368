// 3x3 convolution on bytes by Winograd's algorithm, for sets that multiply 16-bit integers. The transforms are scaled
// to whole numbers, so the sums are those of the direct form.
#include "backends/cpu/integer_finish.h"
#include "backends/cpu/integer_instruction.h"
#include "backends/cpu/winograd.h"
#include "core/element.h"
#include "eval/known.h"
#include "eval/parts.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kShortBytes = sizeof(int16_t);

// From a line of a filter to the points of simd/short_integers.cc.
constexpr int16_t kToFourPoints[][kWinogradTaps] = {{-2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
constexpr int16_t kToSixPoints[][kWinogradTaps] = {{6, 0, 0}, {1, 1, 1}, {1, -1, 1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};

// Their scale takes 2 or 6 of the 32 bits of a sum. The input is signed here, and a weight is less its zero point.
bool sums_fit(const Node& node, const ConvGeometry& g, int tile) {
  const int64_t largest_weight = shared_weight_zero(node) == 0 ? 128 : 255;
  return 128 * largest_weight * g.depth() < int64_t{1} << (tile == 4 ? 25 : 29);
}

int64_t packed_bytes_for(const Target& target, const ConvGeometry& g, int64_t tile) {
  return (tile + 2) * (tile + 2) * round_up(g.in.channels, 2) * target.padded(g.out.channels) * kShortBytes;
}

// For one image.
double cycles_for(const Target& target, const ConvGeometry& g, int tile) {
  const auto tiles = static_cast<double>(point_product(g, tile).out.pixels());
  const auto bytes = static_cast<double>(packed_bytes_for(target, g, tile));
  const double vectors = static_cast<double>(g.in.channels + 3 * g.out.channels) / target.simd().lanes;
  return std::max(target.arithmetic_cycles(tiles * bytes) / kShortSpeed, bytes / kFarBytesPerCycle) +
         tiles * vectors * (tile == 4 ? 50 : 15);
}

// Three lines, `pitch` apart, times a row of a matrix.
void combine(const int16_t (&row)[kWinogradTaps], const int16_t* lines, int64_t pitch, std::span<int16_t> out) {
  const int16_t factors[] = {row[0], row[1], row[2]};
  for (int64_t i = 0; i < std::ssize(out); ++i)
    out[i] =
        static_cast<int16_t>(factors[0] * lines[i] + factors[1] * lines[pitch + i] + factors[2] * lines[2 * pitch + i]);
}

class IntegerWinograd final : public Layer {
 public:
  IntegerWinograd(Target& target, const Node& node, const Nodes& tail, int tile)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        tiles_(target, g_, tile),
        panels_(simd_, ceil_div(g_.in.channels, 2), g_.out.channels,
                panel_multiple(target, g_.in.channels * g_.out.channels)),
        flip_(node.input(0).dtype() == DType::u8 ? 0x80 : 0),
        weights_(pack(target, node)),
        finish_(target, node, g_.depth(), weight_sums(), true) {
    weight_bytes = weights_.type().bytes();
    for (int32_t step = 0; step < panels_.depth(); ++step) offsets_.push_back(step * kWordBytes);
    in_pitch_ = round_up(panels_.depth(), simd_.lanes);
    blocks_ = {target, tiles_.per_image, tiles_.points, in_pitch_, panels_.width(0), weight_bytes};
    spare_offset_ = blocks_.end + blocks_.size * tile * tile * panels_.width(0);
    scratch_floats = spare_offset_ + std::max(blocks_.size * tile, panels_.depth());

    row_step = tile;
    channel_parts = panels_.count();
    splits_by_channel = channel_parts >= target.threads() && tiles_.per_image < g_.out.channels / 4;
    inputs = {{true, false}};
    phases = {{text("int8_winograd_{}x{}", tile, tile), g_.flops()}};
    cycles = cycles_for(target, g_, tile);
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const int64_t first = call.rows.begin / tiles_.tile * tiles_.across;
    blocks_.for_each({first, ceil_div(call.rows.end, tiles_.tile) * tiles_.across}, [&](Range tiles) {
      transform_input(call, tiles);
      for (int64_t panel = call.parts.begin; panel < call.parts.end; ++panel) {
        add_up(call, tiles.size(), panel);
        finish(call, tiles, panel);
      }
    });
  }

  const Epilogue epilogue;

 private:
  static int32_t* words(const LayerCall& call) { return reinterpret_cast<int32_t*>(call.scratch); }

  // In words. The weights are [panel][point][pair of channels][the panel's width], and then the sum of each filter.
  int64_t weight_offset(int64_t panel, int64_t point) const {
    return tiles_.points * panels_.offset(panel) + point * panels_.depth() * panels_.width(panel);
  }
  const int32_t* weight_sums() const {
    return reinterpret_cast<const int32_t*>(weights_.data()) + tiles_.points * panels_.floats();
  }

  Tensor pack(Target& target, const Node& node) const {
    const ConstantPtr source = constant_of(node.input(IntegerOperands::kWeights));
    const ConstantPtr zero = constant_of(node.input(IntegerOperands::kWeightZero));
    const auto fill = [=, this](std::byte* packed) {
      RowReader weights(source);
      const std::vector<int64_t> zeros = to_vector<int64_t>(zero->get());
      for (int64_t panel = 0; panel < panels_.count(); ++panel)
        pack_panel(panel, static_cast<const uint8_t*>(weights.rows(panels_.columns(panel))), source->type().dtype,
                   zeros, reinterpret_cast<int32_t*>(packed));
    };
    const int64_t bytes = packed_bytes_for(target, g_, tiles_.tile);
    return target.prepare(
        {source->identity().then("winograd", tiles_.tile, zero->identity(), panels_.identity()),
         bytes + panels_.total_width() * kWordBytes, fill,
         working_bytes(*source) + (tiles_.points + 1) * panels_.depth() * panels_.width(0) * kWordBytes,
         bytes - source->type().bytes()});
  }

  void pack_panel(int64_t panel, const uint8_t* stored, DType dtype, std::span<const int64_t> zeros,
                  int32_t* packed) const {
    const Range filters = panels_.columns(panel);
    const int64_t channels = g_.in.channels;
    const int64_t plane = filters.size() * panels_.depth();
    const auto* matrix = tiles_.tile == 4 ? kToSixPoints : kToFourPoints;
    const Tensor points = Tensor::zeros({DType::i16, {tiles_.points, filters.size(), 2 * panels_.depth()}});
    std::vector<int16_t> taps(g_.depth());
    std::vector<int16_t> row(kWinogradTaps * channels);
    const int flip = flip_for(dtype);
    for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
      const auto zero = static_cast<int>(zeros[zeros.size() > 1 ? filter : 0]) + flip;
      int32_t sum = 0;
      for (int16_t& tap : taps) sum += tap = static_cast<int16_t>((*stored++ ^ flip) - zero);
      packed[tiles_.points * panels_.floats() + filter] = sum;
      int16_t* to = points.values<int16_t>().data() + (filter - filters.begin) * 2 * panels_.depth();
      for (int64_t y = 0; y < tiles_.side; ++y) {
        combine(matrix[y], taps.data(), kWinogradTaps * channels, row);
        for (int64_t x = 0; x < tiles_.side; ++x, to += 2 * plane)
          combine(matrix[x], row.data(), channels, {to, to + channels});
      }
    }
    for (int64_t point = 0; point < tiles_.points; ++point) {
      simd_.transpose({floats_of(points) + point * plane, panels_.depth(),
                       reinterpret_cast<float*>(packed + weight_offset(panel, point)), panels_.width(panel),
                       filters.size(), panels_.depth()});
    }
  }

  void transform_input(const LayerCall& call, Range tiles) const {
    auto* padding = reinterpret_cast<uint8_t*>(words(call) + spare_offset_);
    std::fill_n(padding, g_.in.channels, finish_.input_zero(call) ^ 0x80 ^ flip_);
    ShortInputArgs args = {tiles_.tile, {}, nullptr, 2 * blocks_.in_pitch, g_.in.channels, flip_};
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const WinogradTiles::Place at = tiles_.place(tile);
      list_pixels<uint8_t>(call.inputs[0], g_.in, {0, at.top - g_.y.pad_before, at.left - g_.x.pad_before}, tiles_.side,
                           0, padding, args.pixels);
      args.points = reinterpret_cast<int16_t*>(words(call) + (tile - tiles.begin) * in_pitch_);
      simd_.short_input(args);
    }
  }

  // Leaves the sums as one row of tiles.
  void add_up(const LayerCall& call, int64_t count, int64_t panel) const {
    const int64_t width = panels_.width(panel);
    const int64_t plane = panels_.depth() * width;
    const int64_t first = panels_.columns(panel).begin;
    int32_t* products = words(call) + blocks_.out_offset;
    const auto* weights = reinterpret_cast<const int32_t*>(weights_.data()) + weight_offset(panel, 0);
    for (int64_t point = 0; point < tiles_.points; ++point, weights += plane) {
      simd_.short_gemm({words(call) + point * blocks_.in_pitch,
                        in_pitch_ * kWordBytes,
                        nullptr,
                        offsets_.data(),
                        weights,
                        products + point * blocks_.out_pitch,
                        width,
                        count,
                        panels_.depth(),
                        width,
                        {},
                        weights + plane,
                        plane * kWordBytes});
    }
    for (int64_t i = 0; i < count; ++i) {
      simd_.short_output({tiles_.tile, products + i * width, blocks_.out_pitch, finish_.bias() + first,
                          weight_sums() + first, words(call) + blocks_.end + i * tiles_.tile * width,
                          blocks_.size * tiles_.tile * width, width});
    }
  }

  void finish(const LayerCall& call, Range tiles, int64_t panel) const {
    const Range channels = panels_.columns(panel);
    tiles_.for_each_line(tiles, [&](int64_t y, Range pixels) {
      const int64_t tile = y / tiles_.tile * tiles_.across + pixels.begin / tiles_.tile - tiles.begin;
      const int64_t place = (y % tiles_.tile * blocks_.size + tile) * tiles_.tile * panels_.width(panel);
      IntegerFinish finish = finish_.for_pixels(call, epilogue, y, pixels, words(call) + spare_offset_);
      finish.column = channels.begin;
      simd_.finish_sums({.a = words(call) + blocks_.end + place,
                         .c = call.out.at(y, pixels.begin, channels.begin),
                         .c_pitch = call.out.pitch,
                         .rows = pixels.size(),
                         .columns = channels.size()},
                        finish);
      epilogue.run(call, y, pixels, channels);
    });
  }

  const Simd& simd_;
  ConvGeometry g_;
  WinogradTiles tiles_;
  Panels panels_;
  uint8_t flip_;
  Tensor weights_;
  LayerFinish finish_;
  std::vector<int32_t> offsets_;
  TileBlocks blocks_;
  int64_t in_pitch_;  // These count words.
  int64_t spare_offset_;
};

}  // namespace

WinogradChoice best_integer_winograd(const Target& target, const Node& node) {
  const ConvGeometry g(node);
  const Simd& simd = target.simd();
  WinogradChoice best;
  if (simd.integer_size != 2 || !fits_winograd(g) || g.in.channels < 2 * simd.lanes) return best;
  for (const int tile : {2, 4}) {
    const bool fits =
        sums_fit(node, g, tile) && packed_bytes_for(target, g, tile) <= target.economy().largest_weights / 2;
    if (fits && cycles_for(target, g, tile) < best.cycles) best = {tile, cycles_for(target, g, tile)};
  }
  return best;
}

Stage integer_winograd_stage(Target& target, Node& node, const Nodes& tail, int tile) {
  const auto layer = std::make_shared<IntegerWinograd>(target, node, tail, tile);
  return layer->epilogue.complete(layer, {&node}, node.input(0), LayerFinish::run_time_zero(node));
}

}  // namespace dunnock::cpu
