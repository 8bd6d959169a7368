// Depthwise convolution and pooling.
#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/filter_view.h"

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
      : epilogue(target, &node, tail, true, true),
        simd_(target.simd()),
        g_(node),
        is_sequence_(node.output().rank() == 3),
        packs_pixels_(target.packs_pixels(g_.out.channels)),
        is_transposed_(node.as<ConvTranspose>()),
        spread_y_(is_transposed_ ? g_.y.stride : 1),
        spread_x_(is_transposed_ ? g_.x.stride : 1) {
    if (!is_transposed_) parts_ = {{g_.y, g_.x, 0}};
    if (const auto* op = node.as<Pool>()) {
      op_ = op->kind == PoolKind::max ? WindowOp::max : WindowOp::sum;
      if (op->kind >= PoolKind::average) {
        row_divisors_ = counted_taps(g_.y, g_.in.height, g_.out.height, op->kind == PoolKind::padded_average);
        column_divisors_ = counted_taps(g_.x, g_.in.width, g_.out.width, op->kind == PoolKind::padded_average);
      }
      phases = {{std::string(op->name())}};
    } else {
      pack(target, node);
      phases = {{"depthwise", g_.flops() / static_cast<double>(parts_.size())}};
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

  Range input_rows(Range rows) const override {
    if (!is_transposed_) return g_.input_rows(rows);
    const auto inside = [&](int64_t y) { return std::clamp<int64_t>(y, 0, g_.in.height); };
    return {inside(ceil_div(rows.begin + g_.y.pad_before - g_.y.size + 1, spread_y_)),
            inside(floor_div(rows.end - 1 + g_.y.pad_before, spread_y_) + 1)};
  }

  void run(const LayerCall& call) const override {
    const int64_t blocks = call.rows.size() > 1 && !is_sequence_ ? ceil_div(call.parts.size(), block_vectors_) : 1;
    for (int64_t i = 0; i < blocks; ++i) {
      const Range share = share_of(call.parts.size(), i, blocks);
      run_block(call, {call.parts.begin + share.begin, call.parts.begin + share.end});
    }
  }

  const Epilogue epilogue;

 private:
  // A plain window. A transposed one has one of these for each phase.
  struct Part {
    WindowAxis y;
    WindowAxis x;
    int64_t first_tap;  // Among the packed weights.
  };

  void run_block(const LayerCall& call, Range vectors) const {
    const Range channels = {vectors.begin * simd_.lanes, std::min(vectors.end * simd_.lanes, g_.out.channels)};
    // A sequence is one row that runs down the image.
    const Range columns = is_sequence_ ? call.rows : Range{0, g_.out.width};
    for (int64_t y = call.rows.begin; y < call.rows.end; y += is_sequence_ ? columns.size() : 1) {
      if (!is_transposed_) run_part(call, parts_[0], y, y, columns, 0, channels);
      for (int64_t x = 0; is_transposed_ && x < std::min(spread_x_, g_.out.width); ++x)
        run_part(call, parts_[y % spread_y_ * spread_x_ + x], y, y / spread_y_,
                 {0, ceil_div(g_.out.width - x, spread_x_)}, x, channels);
      epilogue.run(call, y, {0, columns.size()}, channels);
    }
  }

  // Row `own_y` of the part is row y of the result, from pixel x on.
  void run_part(const LayerCall& call, const Part& part, int64_t y, int64_t own_y, Range columns, int64_t x,
                Range channels) const {
    const Image& in = call.inputs[0];
    const auto rows = reinterpret_cast<const float**>(call.scratch);
    const WindowAxis& along = is_sequence_ ? part.y : part.x;
    const Range taps = is_sequence_ ? Range{0, 1} : part.y.taps_within(own_y, {0, g_.in.height});
    for (int64_t i = 0; i < taps.size(); ++i)
      rows[i] = (is_sequence_ ? in.row(0) : in.row(part.y.position(own_y, taps.begin + i))) + channels.begin;
    const bool is_weighted = op_ == WindowOp::weighted_sum;
    WindowArgs args = {.op = op_,
                       .rows = rows,
                       .row_count = taps.size(),
                       .in_pitch = in.pitch,
                       .in_width = is_sequence_ ? g_.in.height : g_.in.width,
                       .size = along.size,
                       .stride = along.stride,
                       .dilation = along.dilation,
                       .pad = -along.position(columns.begin, 0),
                       .weight_pitch = taps_ * simd_.lanes,
                       .out = call.out.row(y) + x * call.out.pitch + channels.begin,
                       .out_pitch = call.out.pitch * spread_x_,
                       .out_width = columns.size(),
                       .channels = channels.size(),
                       .finish = epilogue.finish(call, is_weighted ? bias_.in(call) : nullptr, y, x, channels.begin)};
    args.finish.addend_pitch *= spread_x_;
    if (is_weighted)
      args.weights =
          weights_.in(call) + channels.begin * taps_ + (part.first_tap + taps.begin * along.size) * simd_.lanes;
    if (!row_divisors_.empty()) {
      args.divisors = (is_sequence_ ? row_divisors_ : column_divisors_).data() + columns.begin;
      args.row_divisor = is_sequence_ ? 1 : row_divisors_[y];
    }
    run_row(args, rows);
  }

  // Where a vector holds several pixels, it holds their channels' weights as many times.
  void repeat_channels(float* vectors, int64_t count) const {
    for (int64_t c = g_.out.channels; packs_pixels_ && c < simd_.lanes; c += g_.out.channels)
      simd_.copy({vectors, simd_.lanes, vectors + c, simd_.lanes, count, g_.out.channels});
  }

  void pack(Target& target, const Node& node) {
    const FilterView whole(node, *target.offered);
    std::vector<FilterView> views(parts_.size(), whole);
    for (int64_t phase = 0; is_transposed_ && phase < spread_y_ * spread_x_; ++phase) {
      const TransposedPhase y(g_.y, phase / spread_x_);
      const TransposedPhase x(g_.x, phase % spread_x_);
      parts_.push_back({y.window, x.window, phase > 0 ? parts_.back().first_tap + views.back().depth() : 0});
      views.push_back(whole.backwards(y.last_tap, x.last_tap, spread_y_, spread_x_));
    }
    const int64_t channels = g_.out.channels;
    const auto pack_taps = [=, this](RowReader& from, std::byte* packed, Range, float*) {
      auto* to = reinterpret_cast<float*>(packed);
      for (int64_t c = 0; c < channels; c += simd_.lanes) {
        for (size_t i = 0; i < views.size(); ++i)
          views[i].copy_panel(simd_, from, {c, std::min(c + simd_.lanes, channels)},
                              to + c * taps_ + parts_[i].first_tap * simd_.lanes, simd_.lanes);
      }
      repeat_channels(to, taps_);
    };
    const auto pack_bias = [=, this](RowReader& from, std::byte* packed, Range, float*) {
      std::copy_n(static_cast<const float*>(from.all()), channels, reinterpret_cast<float*>(packed));
      repeat_channels(reinterpret_cast<float*>(packed), 1);
    };
    const int64_t vector_bytes = target.padded(channels) * kFloatBytes;
    const Digest form = Digest{}.then("depthwise");
    weight_views = whole.views;
    weight_bytes = vector_bytes * taps_;
    weights_ = hold(target, whole.source, form.then(views[0].identity()), {weight_bytes, 1, 0, pack_taps});
    bias_ = node.input(2) ? hold(target, node.input(2), form, {vector_bytes, 1, 0, pack_bias})
                          : hold_bias(target, {}, channels);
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
    inner.in_width -= pixels - 1;  // No vector may start past here, even for the spare columns of a last tile.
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
  bool is_transposed_;
  int64_t spread_y_;  // From one output of a part to the next.
  int64_t spread_x_;
  int64_t taps_ = g_.y.size * g_.x.size;
  std::vector<Part> parts_;
  int64_t block_vectors_;
  WindowOp op_ = WindowOp::weighted_sum;
  PackedWeights weights_;
  PackedWeights bias_;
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
  return node.as<Pool>() || is_strided_depthwise(node) ||
         (op != nullptr && op->groups == channels && node.input(0).dim(-1) == channels);
}

Stage window_stage(Target& target, Node& node, const Nodes& tail) {
  return stage_of<WindowLayer>(target, node, tail);
}

}  // namespace dunnock::cpu
