// Convolution, and products with a constant matrix, directly on the GEMM core.
#include "backends/cpu/convolution.h"

#include <cmath>
#include <optional>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/padded_band.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace dunnock::cpu {
namespace {

// Pixels at a time when the weights stay in cache: a multiple of both tile heights, whose results fit the first level.
constexpr int64_t kPixelsPerBlock = 96;
// An image with up to this many channels is read as it is when it comes channels-first.
constexpr int64_t kMaxPlanarChannels = 4;

double gemm_cycles(const Target& target, const ConvGeometry& g) {
  const auto weights = static_cast<double>(g.depth() * g.groups * target.padded(g.out.channels / g.groups));
  return std::max(
      gemm_slowdown(target, g) * target.arithmetic_cycles(2 * static_cast<double>(g.out.pixels()) * weights),
      target.streaming_cycles(weights));
}

// The stretches of a window that are contiguous in memory.
int64_t run_length(const ConvGeometry& g) {
  const bool is_column = g.in.width == 1 && g.x.size == 1 && g.x.pad_before + g.x.pad_after == 0;
  const WindowAxis& along = is_column ? g.y : g.x;
  return g.in.channels * (along.dilation == 1 ? along.size : 1);
}

double dot_cycles(const Target& target, const ConvGeometry& g) {
  constexpr double kCyclesPerSum = 5;
  if (g.groups > 1 || g.out.channels >= target.simd().lanes) return HUGE_VAL;
  const int64_t vectors = g.depth() / run_length(g) * ceil_div(run_length(g), target.simd().lanes);
  return static_cast<double>(g.out.pixels() * g.out.channels) *
         (static_cast<double>(vectors) * (g.out.channels > 1 ? 0.6 : 1) + kCyclesPerSum);
}

class ConvolutionLayer final : public Layer {
 public:
  ConvolutionLayer(Target& target, const Node& node, const Nodes& tail, bool planar)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        filters_(g_.out.channels / g_.groups),
        panels_(simd_, g_.depth(), filters_, panel_multiple(target, g_.depth() * g_.out.channels)),
        by_dots_(!planar && dot_cycles(target, g_) < gemm_cycles(target, g_)) {
    pack(target, node);
    channel_parts = g_.groups * panels_.count();
    is_pixelwise = g_.is_pointwise() && !planar;
    const int64_t pixels = (is_pixelwise ? g_.out.batch : 1) * g_.out.pixels();
    splits_by_channel = channel_parts >= target.threads() && weights_.elements() > 2 * pixels * g_.in.channels;

    // Weights that do not fit the cache are read once for as many pixels as do.
    const int64_t pixel_bytes = g_.in.channels * g_.y.stride * g_.x.stride * static_cast<int64_t>(sizeof(float));
    block_ = kPixelsPerBlock;
    if (weight_bytes > target.cache_bytes() / 4) block_ = std::max(block_, target.cache_bytes() / 2 / pixel_bytes);
    if (!is_pixelwise) {
      band_.emplace(g_, planar,
                    ceil_div(g_.out.height, ceil_div(g_.out.pixels(), std::max(block_, 4 * kPixelsPerBlock))));
      scratch_floats = band_->floats();
    }
    inputs = {{!planar, false}};
    const char* name = node.as<MatMul>() ? "dense" : is_pixelwise ? "conv_1x1" : "conv";
    phases = {{name, g_.flops()}};
    cycles = direct_cycles(target, g_);
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const Image& in = call.inputs[0];
    if (is_pixelwise) {
      call.for_each_run(0, call.rows, [&](Range rows) { multiply_rows(call, {in.row(rows.begin), in.pitch}, rows); });
      return;
    }
    const int64_t bands = ceil_div(call.rows.size(), band_->rows());
    for (int64_t i = 0; i < bands; ++i) {
      const Range share = share_of(call.rows.size(), i, bands);
      const Range band = {call.rows.begin + share.begin, call.rows.begin + share.end};
      const LeftMatrix a = band_->load(simd_, in, band, call.scratch);
      call.for_each_run(1, band, [&](Range rows) {
        multiply_rows(call, a.from_row((rows.begin - band.begin) * g_.out.width), rows);
      });
    }
  }

  const Epilogue epilogue;

 private:
  void pack(Target& target, const Node& node) {
    const bool transposed = !node.as<MatMul>() || node.as<MatMul>()->transpose_b;
    const int64_t depth = panels_.depth();
    const auto pack_panels = [&](const float* from, float* to) {
      for (int64_t group = 0; group < g_.groups; ++group) {
        panels_.pack(simd_, from + group * filters_ * depth, transposed ? depth : filters_, transposed,
                     to + group * panels_.floats());
      }
    };
    const auto pack_rows = [&](const float* from, float* to) {
      transposed ? simd_.copy({from, depth, to, depth, filters_, depth})
                 : simd_.transpose({from, filters_, to, depth, depth, filters_});
    };
    const Digest form = panels_.identity().then(transposed, by_dots_);
    weights_ = by_dots_ ? target.pack(node.input(1), form, filters_ * depth, pack_rows)
                        : target.pack(node.input(1), form, g_.groups * panels_.floats(), pack_panels);
    // The last vector of a group may reach past the padded channels.
    bias_ = target.pack_bias(node.input(2), g_.out.channels + (g_.groups > 1 ? simd_.lanes : 0));
    weight_bytes = weights_.type().bytes();
  }

  // `rows` are contiguous in the output.
  void multiply_rows(const LayerCall& call, const LeftMatrix& a, Range rows) const {
    const int64_t pixels = rows.size() * call.out.width;
    const int64_t blocks = std::max<int64_t>((pixels + block_ / 2) / block_, 1);
    float* out = call.out.row(rows.begin);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range block = blocks == 1 ? Range{0, pixels} : share_of(pixels, i, blocks, 24);
      for (int64_t part = call.parts.begin; part < call.parts.end && !block.empty(); ++part) {
        const Part& p = parts_[part];
        LeftMatrix left = a.from_row(block.begin);
        left.data += p.first_input;
        float* c = out + block.begin * call.out.pitch + p.channels.begin;
        const Finish finish = epilogue.finish(call, floats_of(bias_), rows.begin, block.begin, p.channels.begin);
        if (by_dots_) {
          simd_.dots({left.data, left.pitch, left.rows, left.offsets, floats_of(weights_), c, call.out.pitch,
                      block.size(), panels_.depth(), filters_, finish},
                     run_length(g_));
        } else {
          multiply_panel(simd_, left, floats_of(weights_) + p.first_weight, block.size(), panels_.depth(),
                         p.channels.size(), c, call.out.pitch, finish);
        }
        epilogue.run(call, rows.begin, block, p.channels);
      }
    }
  }

  // One panel of one group.
  struct Part {
    Range channels;
    int64_t first_input;
    int64_t first_weight;
  };

  std::vector<Part> list_parts() const {
    std::vector<Part> parts;
    for (int64_t group = 0; group < g_.groups; ++group) {
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        const Range columns = panels_.columns(panel);
        parts.push_back({{group * filters_ + columns.begin, group * filters_ + columns.end},
                         group * (g_.in.channels / g_.groups),
                         group * panels_.floats() + panels_.offset(panel)});
      }
    }
    return parts;
  }

  const Simd& simd_;
  ConvGeometry g_;
  int64_t filters_;  // In each group.
  Panels panels_;
  std::vector<Part> parts_ = list_parts();
  bool by_dots_;
  Tensor weights_;
  Tensor bias_;
  int64_t block_ = 0;
  std::optional<PaddedBand> band_;
};

// The transpose in front of a first layer, which the layer can do without.
Node* planar_source(const Node& node) {
  const Value x = node.input(0);
  const auto* op = produced_by<Transpose>(x);
  const auto* convolution = node.as<Conv>();
  const bool fits = convolution != nullptr && convolution->groups == 1 && op != nullptr &&
                    op->order == Dims{0, 2, 3, 1} && x.dim(-1) <= kMaxPlanarChannels && uses_of(x).size() == 1;
  return fits ? &x.producer() : nullptr;
}

}  // namespace

ConvGeometry::ConvGeometry(const Node& node) : in(node.input(0).shape()), out(node.output().shape()) {
  const auto* convolution = node.as<Conv>();
  const auto* pool = node.as<Pool>();
  if (convolution == nullptr && pool == nullptr) return;
  const Window& window = convolution != nullptr ? convolution->window : pool->window;
  y = WindowAxis(window, 0);
  if (window.size.size() > 1) x = WindowAxis(window, 1);
  groups = convolution != nullptr ? convolution->groups : in.channels;
}

bool ConvGeometry::is_pointwise() const {
  const auto is_point = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before + axis.pad_after == 0;
  };
  return is_point(y) && is_point(x);
}

Range ConvGeometry::input_rows(Range rows) const {
  const Range reach = y.reach(rows);
  return {std::clamp<int64_t>(reach.begin, 0, in.height), std::clamp<int64_t>(reach.end, 0, in.height)};
}

int panel_multiple(const Target& target, int64_t weights) {
  // Smaller weights are rarely split by channel, and do better with wide panels.
  return weights >= (16 << 10) ? target.threads() : 1;
}

double gemm_slowdown(const Target& target, const ConvGeometry& g) {
  return g.out.channels / g.groups <= target.simd().lanes ? 1.35 : 1;
}

double direct_cycles(const Target& target, const ConvGeometry& g) {
  return std::min(gemm_cycles(target, g), dot_cycles(target, g));
}

bool has_constant_weights(const Node& node) {
  return is_constant(node.input(1)) && (!node.input(2) || is_constant(node.input(2)));
}

bool can_convolve(const Node& node) {
  const bool fits = node.as<MatMul>() ? node.input(1).rank() == 2 : node.as<Conv>() && node.output().rank() <= 4;
  return fits && has_constant_weights(node);
}

Stage convolution_stage(Target& target, Node& node, const Nodes& tail) {
  if (const int tile = best_winograd_tile(target, node)) return winograd_stage(target, node, tail, tile);
  Node* planar = planar_source(node);
  const auto layer = std::make_shared<ConvolutionLayer>(target, node, tail, planar != nullptr);
  if (planar != nullptr) return layer->epilogue.complete(layer, {planar, &node}, planar->input(0));
  return layer->epilogue.complete(layer, {&node}, node.input(0));
}

}  // namespace dunnock::cpu
