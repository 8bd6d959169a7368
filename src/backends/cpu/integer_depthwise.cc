// Depthwise convolution on bytes. Four input rows are interleaved into a line of words, so that one dot instruction
// takes four taps of a vector of channels; or two rows, where a set multiplies 16-bit integers. The GEMM core then
// walks the lines, with each lane reading its own word.
#include <cwchar>

#include "backends/cpu/convolution.h"
#include "backends/cpu/integer_finish.h"
#include "backends/cpu/panels.h"
#include "core/check.h"
#include "core/element.h"
#include "eval/known.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

// The lines of one band stay in the first-level cache.
constexpr int64_t kBandWords = 5120;

// A weight less its zero point may not fit a signed byte. It is then split over several, which take the same taps.
int weight_copies(const Simd& simd, const Node& node) {
  if (simd.integer_size == 2 || shared_weight_zero(node) == 0) return 1;
  const Tensor zeros = constant_of(node.input(IntegerOperands::kWeightZero))->get();
  return std::ranges::contains(to_vector<int64_t>(zeros), Grid::of(zeros.dtype()).low) ? 3 : 2;
}

// Neighbouring pixels of few channels are one row of the core, whose tiles are then full.
int64_t pixels_per_row(const Simd& simd, const Node& node, const Nodes& tail) {
  const ConvGeometry g(node);
  const bool fits = g.x.stride == 1 && tail.empty() && !LayerFinish::run_time_zero(node);
  int64_t count = fits ? std::max<int64_t>(simd.panel_vectors * simd.lanes / g.out.channels, 1) : 1;
  while (g.out.width % count != 0) --count;
  return count;
}

class IntegerDepthwise final : public Layer {
 public:
  IntegerDepthwise(Target& target, const Node& node, const Nodes& tail)
      : epilogue(target, &node, tail, true),
        simd_(target.simd()),
        g_(node),
        flip_(node.input(0).dtype() != kDotOperand ? 0x80 : 0),
        rows_per_line_(kWordBytes / simd_.integer_size),
        lines_(ceil_div(g_.y.size, rows_per_line_)),
        copies_(weight_copies(simd_, node)),
        group_(pixels_per_row(simd_, node, tail)),
        panels_(simd_, lines_ * g_.x.size * copies_, g_.out.channels * group_),
        weights_(pack(target, node)),
        finish_(target, node, g_.depth(), reinterpret_cast<const int32_t*>(weights_.data()) + panels_.floats(), true,
                group_),
        pitch_(panels_.columns(0).size() / group_),
        width_(std::max(g_.x.reach({0, g_.out.width}).size(), g_.in.width + g_.x.pad_before)),
        line_pitch_(round_up(width_ * pitch_, simd_.lanes) + simd_.lanes),
        row_lines_(lines_) {
    const int64_t fitting = kBandWords / line_pitch_;
    // The later lines of an output row may be the first ones of the rows below it.
    const int64_t apart = rows_per_line_ * g_.y.dilation / g_.y.stride;
    if (apart * g_.y.stride == rows_per_line_ * g_.y.dilation && std::min(fitting / lines_, g_.out.height - 1) >= apart)
      std::tie(row_lines_, tap_lines_) = std::pair(1, apart);
    band_ = std::clamp<int64_t>((fitting - lines_for(1)) / row_lines_ + 1, 1, g_.out.height);
    const int64_t words = lines_for(band_) * line_pitch_;
    if (4 * words > std::numeric_limits<int32_t>::max())
      unsupported("a row of the padded image is past the limit of 2 GiB");
    for (int64_t i = 0; i < band_ * g_.out.width; i += group_) {
      pixels_.push_back(static_cast<int32_t>(
          4 * (i / g_.out.width * row_lines_ * line_pitch_ + i % g_.out.width * g_.x.stride * pitch_)));
    }
    for (int64_t i = 0; i < panels_.depth(); ++i) {
      taps_.push_back(static_cast<int32_t>(
          4 * (i / g_.x.size % lines_ * tap_lines_ * line_pitch_ + i % g_.x.size * g_.x.dilation * pitch_)));
    }
    for (int64_t panel = 0; panel < panels_.count(); ++panel)
      parts_.push_back(group_ > 1 ? Range{0, g_.out.channels} : panels_.columns(panel));
    zeros_offset_ = words;
    rows_offset_ = round_up(words + band_ * g_.out.width, 2);
    scratch_floats = rows_offset_ + 2 * rows_per_line_ * lines_for(band_);

    inputs = {{true, false}};
    phases = {{"int8_depthwise", g_.flops()}};
    has_dense_output = group_ > 1;
    weight_bytes = weights_.type().bytes();
    channel_parts = panels_.count();
    splits_by_channel = g_.out.channels > 2 * g_.in.pixels() && channel_parts >= target.threads();
    const double per_vector = 1.5 + static_cast<double>(lines_ * g_.x.stride) +
                              static_cast<double>(panels_.depth()) * (simd_.integer_speed > 1 ? 0.5 : 2);
    cycles = per_vector * static_cast<double>(g_.out.pixels() * ceil_div(g_.out.channels, simd_.lanes));
  }

  Range input_rows(Range rows) const override { return g_.input_rows(rows); }

  void run(const LayerCall& call) const override {
    const auto zero = static_cast<uint8_t>(finish_.input_zero(call));
    call.for_each_run(1, call.rows, [&](Range rows) {
      for (int64_t y = rows.begin; y < rows.end; y += band_) run_band(call, {y, std::min(y + band_, rows.end)}, zero);
    });
  }

  const Epilogue epilogue;

 private:
  int64_t lines_for(int64_t rows) const { return (rows - 1) * row_lines_ + (lines_ - 1) * tap_lines_ + 1; }

  // The panels, and then the sum of each filter.
  Tensor pack(Target& target, const Node& node) const {
    const ConstantPtr source = constant_of(node.input(IntegerOperands::kWeights));
    const ConstantPtr zero = constant_of(node.input(IntegerOperands::kWeightZero));
    const Digest identity = source->identity().then("depthwise", zero->identity(), panels_.identity());
    const auto fill = [=, this](std::byte* packed) {
      const std::vector<int64_t> weights = to_vector<int64_t>(source->get());
      const std::vector<int64_t> zeros = to_vector<int64_t>(zero->get());
      for (int64_t panel = 0; panel < panels_.count(); ++panel) pack_panel(panel, weights.data(), zeros, packed);
    };
    return target.prepare({identity, (panels_.floats() + g_.out.channels) * 4, fill, 10 * source->type().bytes()});
  }

  void pack_panel(int64_t panel, const int64_t* weights, std::span<const int64_t> zeros, std::byte* packed) const {
    const Range channels = panels_.columns(panel);
    const int64_t step_bytes = 4 * panels_.width(panel);
    const int64_t copy_bytes = lines_ * g_.x.size * step_bytes;
    std::byte* column = packed + 4 * panels_.offset(panel);
    int32_t* sums = reinterpret_cast<int32_t*>(packed) + panels_.floats();
    std::vector<int64_t> places;  // Of the taps within a column.
    for (int64_t y = 0; y < g_.y.size; ++y) {
      for (int64_t x = 0; x < g_.x.size; ++x)
        places.push_back((y / rows_per_line_ * g_.x.size + x) * step_bytes + y % rows_per_line_ * simd_.integer_size);
    }
    for (int64_t index = channels.begin; index < channels.end; ++index, column += 4) {
      const int64_t channel = index % g_.out.channels;
      const int64_t* weight = weights + channel * std::ssize(places);
      const int64_t zero = zeros[zeros.size() > 1 ? channel : 0];
      int64_t sum = 0;
      for (const int64_t place : places) {
        int64_t rest = *weight++ - zero;
        sum += rest;
        if (simd_.integer_size == 2) {
          *reinterpret_cast<int16_t*>(column + place) = static_cast<int16_t>(rest);
          continue;
        }
        for (int64_t copy = 0; copy < copies_; ++copy) {
          const int64_t part = std::clamp<int64_t>(rest, INT8_MIN, INT8_MAX);
          column[copy * copy_bytes + place] = static_cast<std::byte>(part);
          rest -= part;
        }
      }
      sums[channel] = static_cast<int32_t>(sum);
    }
  }

  void run_band(const LayerCall& call, Range band, uint8_t zero) const {
    const Image& in = call.inputs[0];
    auto* words = reinterpret_cast<int32_t*>(call.scratch);
    const auto** rows = reinterpret_cast<const uint8_t**>(words + rows_offset_);
    const int64_t lines = lines_for(band.size());
    const int64_t end = std::min(g_.y.reach(band).end, g_.in.height);
    for (int64_t y = band.begin, i = 0; i < lines * rows_per_line_; ++y) {
      for (int64_t tap = 0; tap < row_lines_ * rows_per_line_; ++tap) {
        const int64_t source = g_.y.position(y, tap);
        rows[i++] = source >= 0 && source < end ? in.row<uint8_t>(source) : nullptr;
      }
    }
    const int64_t left = g_.x.pad_before * pitch_;
    const int64_t right = left + g_.in.width * pitch_;
    const auto padding = static_cast<wchar_t>(zero * (rows_per_line_ == 2 ? 0x10001u : 0x1010101u));
    const auto interleave = rows_per_line_ == 2 ? simd_.interleave_pairs : simd_.interleave;
    const auto fill = [&](int64_t begin, int64_t end) {
      for (int64_t line = 0; begin < end && line < lines; ++line)
        std::wmemset(reinterpret_cast<wchar_t*>(words + line * line_pitch_ + begin), padding, end - begin);
    };
    fill(0, left);
    const Range pixels = {0, band.size() * g_.out.width};
    IntegerFinish finish = finish_.for_pixels(call, epilogue, band.begin, pixels, words + zeros_offset_);
    std::byte* out = call.out.at(band.begin);
    for (int64_t part = call.parts.begin; part < call.parts.end; ++part) {
      const Range channels = parts_[part];
      interleave({rows, channels.begin, in.pitch, words + left, pitch_, line_pitch_, lines, g_.in.width,
                  channels.size(), static_cast<uint8_t>(zero ^ flip_), flip_, g_.y.size > 3});
      // Only a lone panel can be ragged, and so run into the padding.
      if (part == call.parts.begin) fill(right, width_ * pitch_);
      finish.column = channels.begin;
      simd_.integer_depthwise(
          {words, 0, pixels_.data(), taps_.data(), weights_.data() + 4 * panels_.depth() * channels.begin,
           out + channels.begin * call.out.size, call.out.pitch * group_, pixels.size() / group_, panels_.depth(),
           channels.size() * group_},
          finish);
      epilogue.run(call, band.begin, pixels, channels);
    }
  }

  const Simd& simd_;
  ConvGeometry g_;
  uint8_t flip_;
  int64_t rows_per_line_;
  int64_t lines_;  // For each output row.
  int copies_;
  int64_t group_;
  Panels panels_;
  Tensor weights_;
  LayerFinish finish_;
  int64_t pitch_;  // These count words, from pixel to pixel and from line to line.
  int64_t width_;
  int64_t line_pitch_;
  int64_t row_lines_;  // These count lines, from one output row to the next and between those of one row.
  int64_t tap_lines_ = 1;
  int64_t band_;  // Output rows at a time.
  int64_t zeros_offset_;
  int64_t rows_offset_;
  std::vector<Range> parts_;
  std::vector<int32_t> pixels_;
  std::vector<int32_t> taps_;
};

}  // namespace

Stage integer_depthwise_stage(Target& target, Node& node, const Nodes& tail) {
  const auto layer = std::make_shared<IntegerDepthwise>(target, node, tail);
  return layer->epilogue.complete(layer, {&node}, node.input(0), LayerFinish::run_time_zero(node));
}

}  // namespace dunnock::cpu
