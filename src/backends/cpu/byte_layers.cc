// Max pooling and resizing of 8-bit images.
#include <cmath>

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/integer_instruction.h"
#include "ops/integer_layers.h"
#include "ops/resize.h"

namespace dunnock::cpu {
namespace {

static_assert(kBlendBits == kResizeWeightBits);

class BytePool final : public Layer {
 public:
  BytePool(const Target& target, const Node& node, const Nodes& tail)
      : epilogue(target, &node, tail, false), simd_(target.simd()), g_(node), flip_(flip_for(node.output().dtype())) {
    inputs = {{true, false}};
    phases = {{"int8_max_pool"}};
    scratch_floats = 2 * g_.y.size;
    cycles =
        static_cast<double>(g_.out.pixels() * (g_.depth() + 4) * ceil_div(g_.out.channels, 4 * int64_t{simd_.lanes}));
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const Image& in = call.inputs[0];
    const auto** rows = reinterpret_cast<const uint8_t**>(call.scratch);
    for (int64_t y = call.rows.begin; y < call.rows.end; ++y) {
      const Range taps = g_.y.taps_within(y, {0, g_.in.height});
      for (int64_t i = 0; i < taps.size(); ++i) rows[i] = in.row<uint8_t>(g_.y.position(y, taps.begin + i));
      simd_.max_pool_bytes({rows, taps.size(), in.pitch, g_.in.width, g_.x.size, g_.x.stride, g_.x.dilation,
                            g_.x.pad_before, call.out.row<uint8_t>(y), call.out.pitch, g_.out.width, g_.out.channels,
                            flip_});
      epilogue.run(call, y, {0, g_.out.width}, {0, g_.out.channels});
    }
  }

  const Epilogue epilogue;

 private:
  const Simd& simd_;
  ConvGeometry g_;
  uint8_t flip_;
};

// Two taps for each output, and the fixed-point weight of the second.
struct PairedTaps {
  PairedTaps(const Taps* taps, int64_t length) {
    const bool blends = taps != nullptr && taps->per_output == 2;
    for (int64_t i = 0; i < length; ++i) {
      const int32_t first = taps != nullptr ? taps->indices[i * taps->per_output] : static_cast<int32_t>(i);
      firsts.push_back(first);
      pairs.insert(pairs.end(), {first, blends ? taps->indices[2 * i + 1] : first});
      weights.push_back(blends ? static_cast<int32_t>(std::ldexp(taps->weights[2 * i + 1], kBlendBits)) : 0);
    }
  }

  std::vector<int32_t> firsts;
  std::vector<int32_t> pairs;
  std::vector<int32_t> weights;
};

class ByteResize final : public Layer {
 public:
  ByteResize(const Target& target, const Node& node, const Nodes& tail)
      : epilogue(target, &node, tail, false),
        simd_(target.simd()),
        in_(node.input(0).shape()),
        out_(node.output().shape()),
        rows_(node.as<Resize>()->taps[1].get(), out_.height),
        columns_(node.as<Resize>()->taps[2].get(), out_.width),
        flip_(flip_for(node.output().dtype())),
        blends_(std::ranges::max(rows_.weights) + std::ranges::max(columns_.weights) > 0) {
    inputs = {{true, false}};
    phases = {{"int8_resize"}};
    scratch_floats = in_.width * 4 * simd_.lanes;
    cycles = static_cast<double>(out_.pixels() * (2 + (blends_ ? 3 : 1) * ceil_div(out_.channels, simd_.lanes)));
  }

  Range input_rows(Range rows) const override {
    const auto [lowest, highest] = std::ranges::minmax(std::span(rows_.pairs).subspan(2 * rows.begin, 2 * rows.size()));
    return {lowest, highest + 1};
  }

  void run(const LayerCall& call) const override {
    const Image& in = call.inputs[0];
    for (int64_t y = call.rows.begin; y < call.rows.end; ++y) {
      const ByteRows pixels = {in.row<uint8_t>(rows_.firsts[y]),
                               in.pitch,
                               call.out.row<uint8_t>(y),
                               call.out.pitch,
                               out_.width,
                               out_.channels};
      if (blends_) {
        simd_.blend_bytes({pixels, in.row<uint8_t>(rows_.pairs[2 * y + 1]), rows_.weights[y], in_.width,
                           columns_.pairs.data(), columns_.weights.data(), reinterpret_cast<int32_t*>(call.scratch),
                           flip_});
      } else {
        simd_.pick_pixels(pixels, columns_.firsts.data());
      }
      epilogue.run(call, y, {0, out_.width}, {0, out_.channels});
    }
  }

  const Epilogue epilogue;

 private:
  const Simd& simd_;
  Extent in_;
  Extent out_;
  PairedTaps rows_;
  PairedTaps columns_;
  uint8_t flip_;
  bool blends_;
};

// True if each output is a copy, or two weights that are exact in fixed point and add up to 1.
bool has_fixed_weights(const std::shared_ptr<const Taps>& taps) {
  if (!taps || taps->per_output == 1) return true;
  for (size_t i = 0; taps->per_output == 2 && i < taps->weights.size(); i += 2) {
    const float second = std::ldexp(taps->weights[i + 1], kBlendBits);
    if (second != std::round(second) || std::min(taps->weights[i], second) < 0 ||
        taps->weights[i] + taps->weights[i + 1] != 1)
      return false;
  }
  return taps->per_output == 2;
}

}  // namespace

StageMaker byte_stage_maker(const Node& node) {
  if (can_pick_channels(node)) return channel_pick_stage;
  if (const auto* op = node.as<Pool>())
    return op->kind == PoolKind::max && node.output().rank() <= 4 ? stage_of<BytePool> : nullptr;
  return can_resize(node) && std::ranges::all_of(node.as<Resize>()->taps, has_fixed_weights) ? stage_of<ByteResize>
                                                                                             : nullptr;
}

}  // namespace dunnock::cpu
