// Resizes the two middle axes of a rank-4 tensor: input rows are blended into one, and then its pixels are.
#include "ops/resize.h"

#include "backends/cpu/epilogue.h"

namespace dunnock::cpu {
namespace {

std::shared_ptr<const Taps> taps_or_identity(const std::shared_ptr<const Taps>& taps, int64_t length) {
  return taps ? taps
              : std::make_shared<Taps>(nearest_taps(length, length, [](int64_t i) { return static_cast<double>(i); }));
}

class ResizeLayer final : public Layer {
 public:
  ResizeLayer(const Target& target, const Node& node, const Nodes& tail)
      : epilogue(target, &node, tail, false),
        simd_(target.simd()),
        in_(node.input(0).shape()),
        out_(node.output().shape()),
        rows_(taps_or_identity(node.as<Resize>()->taps[1], in_.height)),
        columns_(taps_or_identity(node.as<Resize>()->taps[2], in_.width)) {
    inputs = {{true, false}};
    phases = {{"resize"}};
    scratch_floats = in_.width * target.padded(in_.channels) + target.padded(rows_->per_output);
    cycles = static_cast<double>(out_.pixels() * (2 + columns_->per_output * ceil_div(out_.channels, simd_.lanes)));
  }

  Range input_rows(Range rows) const override {
    const auto taps =
        std::span(rows_->indices).subspan(rows.begin * rows_->per_output, rows.size() * rows_->per_output);
    const auto [lowest, highest] = std::ranges::minmax(taps);
    return {lowest, highest + 1};
  }

  void run(const LayerCall& call) const override {
    for (int64_t y = call.rows.begin; y < call.rows.end; ++y) {
      Rows row = blended_row(call.inputs[0], y, call.scratch);
      row.out = call.out.row(y);
      row.out_pitch = call.out.pitch;
      row.rows = out_.width;
      row.columns = out_.channels;
      out_.channels == 1 && columns_->per_output <= 2
          ? blend_one_channel(row)
          : simd_.blend({row, columns_->indices.data(), columns_->weights.data(), columns_->per_output});
      epilogue.run(call, y, {0, out_.width}, {0, out_.channels});
    }
  }

  const Epilogue epilogue;

 private:
  // A vector for each pixel would have one lane in use.
  void blend_one_channel(Rows row) const {
    const int32_t* from = columns_->indices.data();
    const float* weights = columns_->weights.data();
    const auto tap = [&](int64_t i) { return row.in[from[i] * row.in_pitch] * weights[i]; };
    if (columns_->per_output == 1) {
      for (int64_t x = 0; x < row.rows; ++x) row.out[x * row.out_pitch] = row.in[from[x] * row.in_pitch];
    } else {
      for (int64_t x = 0; x < row.rows; ++x) row.out[x * row.out_pitch] = tap(2 * x) + tap(2 * x + 1);
    }
  }

  // Sets `in` and `in_pitch`.
  Rows blended_row(const Image& in, int64_t y, float* scratch) const {
    const int64_t taps = rows_->per_output;
    const int32_t* sources = rows_->indices.data() + y * taps;
    if (taps == 1) return {in.row(sources[0]), in.pitch};
    auto* slots = reinterpret_cast<int32_t*>(scratch);
    for (int64_t i = 0; i < taps; ++i) slots[i] = static_cast<int32_t>(in.ring > 0 ? sources[i] % in.ring : sources[i]);
    float* blended = scratch + round_up(taps, simd_.lanes);
    // Where pixels have no wide gaps between them, the row is one long pixel.
    const bool is_dense = in.pitch <= round_up(in_.channels, simd_.lanes);
    const int64_t length = is_dense ? (in_.width - 1) * in.pitch + in_.channels : in_.channels;
    for (int64_t x = 0; x < (is_dense ? 1 : in_.width); ++x) {
      simd_.blend({{reinterpret_cast<float*>(in.data) + x * in.pitch, in.row_pitch, blended + x * length, 0, 1, length},
                   slots,
                   rows_->weights.data() + y * taps,
                   taps});
    }
    return {blended, is_dense ? in.pitch : length};
  }

  const Simd& simd_;
  Extent in_;
  Extent out_;
  std::shared_ptr<const Taps> rows_;
  std::shared_ptr<const Taps> columns_;
};

}  // namespace

bool can_resize(const Node& node) {
  const auto* op = node.as<Resize>();
  return op != nullptr && op->taps.size() == 4 && !op->taps[0] && !op->taps[3];
}

Stage resize_stage(Target& target, Node& node, const Nodes& tail) {
  return stage_of<ResizeLayer>(target, node, tail);
}

}  // namespace dunnock::cpu
