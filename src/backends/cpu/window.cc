// Depthwise convolution and pooling.
#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"

namespace dunnock::cpu {
namespace {

// Channels are taken in blocks whose rows under the window stay in the first-level cache, where that leaves enough
// channels to repay a call.
constexpr int64_t kBlockFloats = 8192;
constexpr int64_t kMinBlockChannels = 64;

// For each output along an axis, the number of taps that count towards an average.
std::vector<float> counted_taps(const WindowAxis& along, int64_t inputs, int64_t outputs, bool with_padding) {
  const Range counted = with_padding ? Range{-along.pad_before, inputs + along.pad_after} : Range{0, inputs};
  std::vector<float> counts;
  for (int64_t i = 0; i < outputs; ++i) counts.push_back(static_cast<float>(along.taps_within(i, counted).size()));
  return counts;
}

class WindowLayer final : public Layer {
 public:
  WindowLayer(Target& target, const Node& node, const Nodes& tail)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        is_sequence_(node.output().rank() == 3),
        packs_pixels_(target.packs_pixels(g_.out.channels)) {
    if (const auto* op = node.as<Pool>()) {
      op_ = op->kind == PoolKind::max ? WindowOp::max : WindowOp::sum;
      if (op->kind >= PoolKind::average) {
        row_divisors_ = counted_taps(g_.y, g_.in.height, g_.out.height, op->kind == PoolKind::padded_average);
        column_divisors_ = counted_taps(g_.x, g_.in.width, g_.out.width, op->kind == PoolKind::padded_average);
      }
      phases = {{std::string(op->name())}};
    } else {
      pack(target, node);
      phases = {{"depthwise", g_.flops()}};
    }
    inputs = {{true, false}};
    channel_parts = ceil_div(g_.out.channels, simd_.lanes);
    // Like the pointwise convolution that is likely to have fed it.
    splits_by_channel = g_.out.channels > 2 * g_.in.pixels() && channel_parts >= target.threads();
    scratch_floats = 2 * g_.y.size;
    block_vectors_ =
        std::max<int64_t>(kBlockFloats / ((g_.y.extent() + 1) * g_.in.width), kMinBlockChannels) / simd_.lanes;
    cycles = 1.5 * target.arithmetic_cycles(
                       2.0 * static_cast<double>(g_.out.pixels() * target.padded(g_.out.channels) * g_.depth()));
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const int64_t blocks = call.rows.size() > 1 && !is_sequence_ ? ceil_div(call.parts.size(), block_vectors_) : 1;
    for (int64_t i = 0; i < blocks; ++i) {
      const Range share = share_of(call.parts.size(), i, blocks);
      run_block(call, {call.parts.begin + share.begin, call.parts.begin + share.end});
    }
  }

  const Epilogue epilogue;

 private:
  void run_block(const LayerCall& call, Range vectors) const {
    const Range channels = {vectors.begin * simd_.lanes, std::min(vectors.end * simd_.lanes, g_.out.channels)};
    const Image& in = call.inputs[0];
    const auto rows = reinterpret_cast<const float**>(call.scratch);
    WindowArgs args = {.op = op_,
                       .rows = rows,
                       .in_pitch = in.pitch,
                       .weight_pitch = g_.depth() * simd_.lanes,
                       .out_pitch = call.out.pitch,
                       .channels = channels.size()};
    const float* weights =
        floats_of(weights_) + (op_ == WindowOp::weighted_sum ? vectors.begin * args.weight_pitch : 0);
    // A sequence is one row that runs down the image.
    const WindowAxis& along = is_sequence_ ? g_.y : g_.x;
    const Range columns = is_sequence_ ? call.rows : Range{0, g_.out.width};
    for (int64_t y = call.rows.begin; y < call.rows.end; y += is_sequence_ ? columns.size() : 1) {
      const Range taps = is_sequence_ ? Range{0, 1} : g_.y.taps_within(y, {0, g_.in.height});
      args.row_count = taps.size();
      for (int64_t i = 0; i < taps.size(); ++i)
        rows[i] = (is_sequence_ ? in.row(0) : in.row(g_.y.position(y, taps.begin + i))) + channels.begin;
      args.weights = weights + (op_ == WindowOp::weighted_sum ? taps.begin * along.size * simd_.lanes : 0);
      args.in_width = is_sequence_ ? g_.in.height : g_.in.width;
      args.size = along.size;
      args.stride = along.stride;
      args.dilation = along.dilation;
      args.pad = -along.position(columns.begin, 0);
      if (!row_divisors_.empty()) {
        args.divisors = (is_sequence_ ? row_divisors_ : column_divisors_).data() + columns.begin;
        args.row_divisor = is_sequence_ ? 1 : row_divisors_[y];
      }
      args.out = call.out.row(y) + channels.begin;
      args.out_width = columns.size();
      args.finish = epilogue.finish(call, floats_of(bias_), y, 0, channels.begin);
      run_row(args, rows);
      epilogue.run(call, y, {0, columns.size()}, channels);
    }
  }

  void pack(Target& target, const Node& node) {
    const int64_t lanes = simd_.lanes;
    // Where a vector holds several pixels, it holds their channels' weights as many times.
    const int64_t channels = g_.out.channels;
    const auto pack_taps = [&](Value constant, int64_t taps) {
      return target.pack(
          constant, Digest{}.then("depthwise"), target.padded(channels) * taps, [&](const float* from, float* to) {
            for (int64_t c = 0; c < channels; c += lanes)
              simd_.transpose({from + c * taps, taps, to + c * taps, lanes, std::min(lanes, channels - c), taps});
            for (int64_t c = channels; packs_pixels_ && c < lanes; c += channels)
              simd_.copy({to, lanes, to + c, lanes, taps, channels});
          });
    };
    weights_ = pack_taps(node.input(1), g_.depth());
    bias_ = node.input(2) ? pack_taps(node.input(2), 1) : target.pack_bias({}, channels);
    weight_bytes = weights_.type().bytes();
  }

  void run_row(const WindowArgs& args, const float** rows) const {
    if (op_ != WindowOp::weighted_sum || args.stride != 1) return simd_.window(args);
    const auto is_dense = [&](int64_t pitch) { return pitch == args.channels; };
    if (packs_pixels_ && is_dense(args.in_pitch) && is_dense(args.out_pitch) &&
        (args.finish.addend == nullptr || is_dense(args.finish.addend_pitch))) {
      return run_packed(args);
    }
    args.dilation > 1 ? run_by_phase(args, rows) : simd_.window(args);
  }

  // Away from the padding, each vector takes several neighbouring pixels at once.
  void run_packed(const WindowArgs& whole) const {
    const auto part_of = [&](Range columns) {
      WindowArgs part = whole;
      part.pad -= columns.begin;
      part.out += columns.begin * whole.out_pitch;
      part.out_width = columns.size();
      part.finish.addend += columns.begin * whole.finish.addend_pitch;
      return part;
    };
    const int64_t pixels = simd_.lanes / whole.channels;
    const int64_t first = std::clamp<int64_t>(whole.pad, 0, whole.out_width);
    const int64_t limit = std::min(whole.in_width + whole.pad - (whole.size - 1) * whole.dilation, whole.out_width);
    const int64_t vectors = std::max<int64_t>(limit - first, 0) / pixels;
    WindowArgs inner = part_of({first, first + vectors});
    inner.stride = pixels;
    inner.channels = inner.out_pitch = inner.finish.addend_pitch = simd_.lanes;
    for (const WindowArgs& part : {part_of({0, first}), inner, part_of({first + vectors * pixels, whole.out_width})})
      simd_.window(part);
  }

  // Outputs that are a dilation apart form an undilated convolution of the inputs that are as far apart.
  void run_by_phase(const WindowArgs& whole, const float** rows) const {
    const int64_t step = whole.dilation;
    int64_t shifted = 0;
    for (int64_t phase = 0; phase < std::min(step, whole.out_width); ++phase) {
      WindowArgs part = whole;
      part.pad = -floor_div(phase - whole.pad, step);
      const int64_t first = phase - whole.pad + part.pad * step;
      for (int64_t i = 0; i < whole.row_count; ++i) rows[i] += (first - shifted) * whole.in_pitch;
      shifted = first;
      part.dilation = 1;
      part.in_pitch *= step;
      part.in_width = std::max<int64_t>(ceil_div(whole.in_width - first, step), 0);
      part.out += phase * whole.out_pitch;
      part.out_pitch *= step;
      part.out_width = ceil_div(whole.out_width - phase, step);
      part.finish.addend += phase * whole.finish.addend_pitch;
      part.finish.addend_pitch *= step;
      simd_.window(part);
    }
  }

  const Simd& simd_;
  ConvGeometry g_;
  bool is_sequence_;
  bool packs_pixels_;
  int64_t block_vectors_;
  WindowOp op_ = WindowOp::weighted_sum;
  Tensor weights_;
  Tensor bias_;
  std::vector<float> row_divisors_;
  std::vector<float> column_divisors_;
};

}  // namespace

bool can_slide(const Node& node) {
  if (node.output().rank() > 4) return false;
  const auto* op = node.as<Conv>();
  const int64_t channels = node.output().rank() > 0 ? node.output().dim(-1) : 0;
  // A strided filter over one channel cannot fill a vector with pixels, and does better as dot products.
  if (op != nullptr && channels == 1 && op->window.stride.back() > 1) return false;
  return node.as<Pool>() ||
         (op != nullptr && op->groups == channels && node.input(0).dim(-1) == channels && has_constant_weights(node));
}

Stage window_stage(Target& target, Node& node, const Nodes& tail) {
  const auto layer = std::make_shared<WindowLayer>(target, node, tail);
  return layer->epilogue.complete(layer, {&node}, node.input(0));
}

}  // namespace dunnock::cpu
