// Convolutions and dense layers with float results.
#include "backends/cpu/filter_view.h"
#include "backends/cpu/float_weights.h"
#include "backends/cpu/product_layer.h"
#include "backends/cpu/stack.h"
#include "backends/cpu/winograd.h"
#include "core/axes.h"
#include "core/element.h"
#include "eval/known.h"
#include "eval/parts.h"
#include "ops/coded.h"
#include "ops/matmul.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

// Images of this many times the second-level cache come from main memory.
constexpr int64_t kStreamedCaches = 4;

// Deals the next block of each image that a layer streams through to the calls that compute this one.
class Lookahead {
 public:
  Lookahead(const LayerCall& call, int64_t y, Range pixels, int64_t calls) {
    for (size_t i = 0; i <= std::min(call.inputs.size(), std::size(blocks_) - 1); ++i) {
      const Image& image = i == 0 ? call.out : call.inputs[i - 1];
      if (image.ring == 0)
        blocks_[i] = {image.at(y, pixels.end), static_cast<size_t>(pixels.size() * image.pitch * image.size)};
      step_ += blocks_[i].size();
    }
    step_ = step_ / std::max<int64_t>(calls - 1, 1) + 1;
  }

  std::span<const std::byte> next() {
    std::span<const std::byte>& longest = *std::ranges::max_element(blocks_, {}, &std::span<const std::byte>::size);
    const std::span<const std::byte> part = longest.first(std::min(step_, longest.size()));
    longest = longest.subspan(part.size());
    return part;
  }

 private:
  std::span<const std::byte> blocks_[3];
  size_t step_ = 0;
};

class FloatConvolution final : public ProductLayer {
 public:
  FloatConvolution(Target& target, const Node& node, const Nodes& tail, const PanelFormat& format)
      : ProductLayer(target, node, tail, format.operand(), format.step(), format.narrow_unit()),
        format_(format),
        column_bytes_(format.column_bytes(steps_)) {
    if (node.as<BlockMatMul>()) {
      pack_codes(target, node);
      phases[0].name = text("dense_{}_bit", node.as<BlockMatMul>()->bits);
    } else {
      pack(target, node);
    }
    // The last vector of a group may reach past the padded channels.
    bias_ = hold_bias(target, node.as<BlockMatMul>() ? Value() : node.input(2),
                      g_.out.channels + (g_.groups > 1 ? simd_.lanes : 0));
    plan_blocks(target, packed_columns() * column_bytes_);
    cycles = format.cycles(target, g_);
    const int64_t image_bytes = node.input(0).type().bytes() + node.output().type().bytes();
    streams_ =
        is_pixelwise && weight_bytes < target.cache_bytes() / 4 && image_bytes > kStreamedCaches * target.cache_bytes();
  }

 private:
  Digest form() const { return panels_.identity().then(steps_.identity(), format_.identity()); }

  void pack(Target& target, const Node& node) {
    const FilterView view(node, *target.offered);
    weight_views = view.views;
    const int64_t depth = g_.depth();
    const bool is_plain = format_.is_fp32();
    const auto pack_panels = [=, this](RowReader& from, std::byte* to, Range parts, float* scratch) {
      for (const FilterPart& part : std::span(parts_).subspan(parts.begin, parts.size())) {
        const int64_t width = panels_.width((&part - parts_.data()) % panels_.count());
        std::byte* packed = to + part.first_column * column_bytes_;
        view.copy_panel(simd_, from, part.channels, is_plain ? reinterpret_cast<float*>(packed) : scratch, width);
        if (!is_plain) format_.pack(scratch, steps_, width, packed);
      }
    };
    weights_ =
        hold(target, view.source, form().then(view.identity()),
             {packed_columns() * column_bytes_, channel_parts, is_plain ? 0 : depth * panels_.width(0), pack_panels});
  }

  void pack_codes(Target& target, const Node& node) {
    const ConstantPtr sources[] = {constant_of(node.input(1)), constant_of(node.input(2)), constant_of(node.input(3))};
    const Digest identity = form().then(sources[0]->identity(), sources[1]->identity(), sources[2]->identity());
    const int64_t filters_per_scale = node.as<BlockMatMul>()->block[0];
    const auto fill = [=, this](std::byte* packed) {
      const Tensor codes = sources[0]->get();
      const Tensor scales = sources[1]->get();
      const Tensor stored_zeros = sources[2]->get();
      const std::vector<double> wide = to_vector<double>(stored_zeros);
      const std::vector<float> zeros(wide.begin(), wide.end());
      const Dims scale_strides = broadcast_strides(scales.shape());
      const Dims zero_strides = broadcast_strides(stored_zeros.shape());
      for (const FilterPart& part : parts_) {
        for (int64_t filter = part.channels.begin; filter < part.channels.end; ++filter) {
          const int64_t row = filter / filters_per_scale;
          format_.pack_column({codes.data() + filter * g_.depth(), codes.dtype() == DType::i8,
                               floats_of(scales) + row * scale_strides[0], scale_strides[1],
                               zeros.data() + row * zero_strides[0], zero_strides[1]},
                              g_.depth(), filter - part.channels.begin, round_up(part.channels.size(), simd_.lanes),
                              packed + part.first_column * column_bytes_);
        }
      }
    };
    const int64_t working =
        working_bytes(*sources[0]) + working_bytes(*sources[1]) + 16 * sources[2]->type().elements();
    weights_.constant = target.prepare({identity, packed_columns() * column_bytes_, fill, working});
  }

  void multiply(const LayerCall& call, const LeftMatrix& a, int64_t y, Range pixels) const override {
    if (streams_) return multiply_streamed(call, a, y, pixels);
    float* out = call.out.row(y) + pixels.begin * call.out.pitch;
    if (pixels.size() == 1 && format_.is_fp32() && g_.groups == 1) {
      multiply_row(simd_, a, panels_, call.parts, weights_.in(call), out,
                   epilogue_.finish(call, bias_.in(call), y, pixels.begin, 0));
      return after_part(call, y, pixels, call.parts.end - 1);
    }
    for (int64_t i = call.parts.begin; i < call.parts.end; ++i) {
      const FilterPart& part = parts_[i];
      format_.multiply(a.from_column(part.first_input),
                       weights_.in<std::byte>(call) + part.first_column * column_bytes_, pixels.size(), steps_,
                       part.channels.size(), out + part.channels.begin, call.out.pitch,
                       epilogue_.finish(call, bias_.in(call), y, pixels.begin, part.channels.begin));
      after_part(call, y, pixels, i);
    }
  }

  void multiply_streamed(const LayerCall& call, const LeftMatrix& a, int64_t y, Range pixels) const {
    Lookahead ahead(call, y, pixels, call.parts.size() * ceil_div(pixels.size(), kWholeTiles));
    for (int64_t i = call.parts.begin; i < call.parts.end; ++i) {
      const FilterPart& part = parts_[i];
      for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += kWholeTiles) {
        LeftMatrix left = a.from_column(part.first_input).from_row(pixel - pixels.begin);
        left.ahead = ahead.next();
        format_.multiply(left, weights_.in<std::byte>(call) + part.first_column * column_bytes_,
                         std::min(kWholeTiles, pixels.end - pixel), steps_, part.channels.size(),
                         call.out.row(y) + pixel * call.out.pitch + part.channels.begin, call.out.pitch,
                         epilogue_.finish(call, bias_.in(call), y, pixel, part.channels.begin));
      }
      after_part(call, y, pixels, i);
    }
  }

  bool streams_ = false;
  PanelFormat format_;
  int64_t column_bytes_;
  PackedWeights weights_;
  PackedWeights bias_;
};

}  // namespace

bool can_convolve(const Node& node) {
  const bool is_product = node.as<MatMul>() || node.as<BlockMatMul>();
  const bool fits =
      is_product ? node.input(1).rank() == 2 && !reads_matrix_once(node) : node.as<Conv>() && node.output().rank() <= 4;
  return fits && (!node.as<BlockMatMul>() || has_constant_weights(node));
}

Stage convolution_stage(Target& target, Node& node, const Nodes& tail) {
  const ConvGeometry g(node);
  const bool planar = planar_source(target, node) != nullptr;
  const auto* coded = node.as<BlockMatMul>();
  PanelFormat format =
      coded != nullptr ? PanelFormat::coded(target, coded->bits, coded->block[1], g) : PanelFormat::best(target, g);
  const double to_beat = kWinogradMargin * format.cycles(target, g);
  // Constant weights keep one packing for every batch. Others are also written on each run.
  const bool is_fixed = is_constant(node.input(1));
  const WinogradChoice square = best_winograd(target, g, is_fixed ? 1 : ceil_div(g.out.batch, 2));
  const WinogradChoice rows = is_fixed ? best_row_winograd(target, g, planar) : WinogradChoice();
  if (rows.cycles < std::min(to_beat, square.cycles)) return row_winograd_stage(target, node, tail, rows.tile);
  if (square.cycles < to_beat) return winograd_stage(target, node, tail, square.tile);
  if (planar && format.narrow_unit() == 0) format = PanelFormat(target, run_length(g, true));
  return ProductLayer::stage(std::make_shared<FloatConvolution>(target, node, tail, format), node);
}

}  // namespace dunnock::cpu
