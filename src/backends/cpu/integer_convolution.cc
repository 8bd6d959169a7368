// Convolutions and dense layers on bytes.
#include "backends/cpu/integer_finish.h"
#include "backends/cpu/integer_panels.h"
#include "backends/cpu/product_layer.h"
#include "backends/cpu/winograd.h"
#include "eval/known.h"
#include "eval/parts.h"
#include "ops/matmul.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

// To round and store a vector of sums.
constexpr double kFinishCycles = 1.5;
// A model with fewer weights is likely to find them in a cache.
constexpr int64_t kFarWeightBytes = 24 << 20;

class IntegerConvolution final : public ProductLayer {
 public:
  IntegerConvolution(Target& target, const Node& node, const Nodes& tail)
      : ProductLayer(target, node, tail, integer_operand(target.simd()), target.simd().integer_step),
        has_far_weights_(target.integer_weights >= kFarWeightBytes),
        column_bytes_(steps_.count() * steps_.size()),
        weights_(pack(target, node)),
        finish_(target, node, g_.depth(), reinterpret_cast<const int32_t*>(weights_.data() + panel_bytes()), false) {
    if (const std::optional<int32_t> zero = shared_weight_zero(node); zero != 0)
      summer_.emplace(simd_, steps_, DType::i8).expect_row_sums(zero.value_or(1));
    plan_blocks(target, weights_.type().bytes(), 2);
    phases[0].name.insert(0, "int8_");
    const auto sums = static_cast<double>(g_.out.pixels() * packed_columns());
    cycles = std::max(target.arithmetic_cycles(2 * sums * static_cast<double>(column_bytes_)) / simd_.integer_speed +
                          kFinishCycles * sums / simd_.lanes,
                      target.streaming_cycles(static_cast<double>(panel_bytes()) / 4));
  }

 private:
  int64_t panel_bytes() const { return packed_columns() * column_bytes_; }

  // The panels, and then the sum of each filter.
  Tensor pack(Target& target, const Node& node) const {
    const bool transposed = !layer_of<MatMul>(node) || layer_of<MatMul>(node)->transpose_b;
    const ConstantPtr source = constant_of(node.input(1));
    const Digest identity = source->identity().then(panels_.identity(), steps_.identity(), transposed, g_.groups);
    const auto fill = [=, this](std::byte* packed) {
      RowReader weights(source);
      const IntegerPacker packer(simd_, steps_, source->type().dtype);
      const std::shared_ptr<std::byte> scratch = allocate(packer.scratch_bytes());
      for (const FilterPart& part : parts_) {
        const int64_t first = part.channels.begin;
        packer.pack(transposed ? static_cast<const uint8_t*>(weights.rows(part.channels))
                               : static_cast<const uint8_t*>(weights.all()) + first,
                    transposed ? g_.depth() : filters_, transposed, part.channels.size(),
                    packed + part.first_column * column_bytes_,
                    reinterpret_cast<int32_t*>(packed + panel_bytes()) + first, scratch.get());
      }
    };
    return target.prepare({identity, panel_bytes() + (g_.out.channels + simd_.lanes) * 4, fill,
                           working_bytes(*source) + g_.depth() * panels_.width(0)});
  }

  std::byte padding(const LayerCall& call) const override { return static_cast<std::byte>(finish_.input_zero(call)); }

  // How many parts after `first` are as wide as it is. Only the last of a group may end inside a vector.
  int64_t panels_like(int64_t first, int64_t end) const {
    const auto is_like = [&](const FilterPart& part) { return part.channels.size() == parts_[first].channels.size(); };
    const auto rest = std::span(parts_).subspan(first + 1, g_.groups == 1 ? end - first - 1 : 0);
    return std::ranges::find_if_not(rest, is_like) - rest.begin();
  }

  void multiply(const LayerCall& call, const LeftMatrix& a, int64_t y, Range pixels) const override {
    auto* row_sums = reinterpret_cast<int32_t*>(call.scratch);
    IntegerFinish finish =
        finish_.for_pixels(call, epilogue_, y, pixels, row_sums + pixels.size(), summer_ ? row_sums : nullptr);
    std::byte* out = call.out.at(y, pixels.begin);
    for (int64_t i = call.parts.begin; i < call.parts.end; ++i) {
      const FilterPart& part = parts_[i];
      const LeftMatrix left = a.from_column(part.first_input);
      if (summer_ && (i == call.parts.begin || part.first_input != parts_[i - 1].first_input))
        summer_->sum_rows(left, pixels.size(), row_sums);
      const std::byte* panel = weights_.data() + part.first_column * column_bytes_;
      const int64_t bytes = ((part.channels.size() + simd_.lanes - 1) & -int64_t{simd_.lanes}) * column_bytes_;
      finish.column = part.channels.begin;
      finish.more_panels = pixels.size() == 1 && !has_far_weights_ ? panels_like(i, call.parts.end) : 0;
      simd_.integer_gemm({left.data,
                          left.pitch,
                          left.rows,
                          left.offsets,
                          panel,
                          out + part.channels.begin * call.out.size,
                          call.out.pitch,
                          pixels.size(),
                          steps_.count(),
                          part.channels.size(),
                          {},
                          panel + bytes,
                          pixels.size() > 1 || has_far_weights_ ? bytes : 0},
                         finish);
      i += finish.more_panels;
      after_part(call, y, pixels, i);
    }
  }

  bool has_far_weights_;
  int64_t column_bytes_;
  Tensor weights_;
  LayerFinish finish_;
  std::optional<IntegerPacker> summer_;
};

}  // namespace

bool can_convolve_integers(const Node& node) {
  if (!node.as<IntegerLayer>() || !std::ranges::all_of(node.inputs().subspan(1, 4), is_constant)) return false;
  const Value zero = node.input(IntegerOperands::kInputZero);
  if (layer_of<MatMul>(node)) return node.input(1).rank() == 2 && is_image_operand(zero, node.output().shape());
  return layer_of<Conv>(node) && node.output().rank() <= 4 && Extent(zero.shape()).pixels() == 1;
}

Stage integer_convolution_stage(Target& target, Node& node, const Nodes& tail) {
  const ConvGeometry g(node);
  if (g.is_depthwise()) return integer_depthwise_stage(target, node, tail);
  if (const int64_t count = best_pixel_group(target, node); count > 1)
    return pixel_group_stage(target, node, tail, count);
  const double direct = target.arithmetic_cycles(g.flops() / static_cast<double>(g.out.batch)) / kShortSpeed;
  if (const WinogradChoice square = best_integer_winograd(target, node); square.cycles < kWinogradMargin * direct)
    return integer_winograd_stage(target, node, tail, square.tile);
  return ProductLayer::stage(std::make_shared<IntegerConvolution>(target, node, tail), node,
                             LayerFinish::run_time_zero(node));
}

}  // namespace dunnock::cpu
