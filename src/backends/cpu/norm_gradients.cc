// The statistics of each channel in both directions, and the gradient of norms over the last axis.
#include "backends/cpu/kernels.h"
#include "ops/gradients.h"

namespace dunnock::cpu {
namespace {

// Rows are summed in chunks of about this many floats, whatever the number of threads, and the chunks in double.
constexpr int64_t kSummedFloats = 1 << 15;
constexpr int64_t kMinSummedRows = 64;
// The mean of a chunk's first rows is near enough to centre it on.
constexpr int64_t kCentringRows = 16;

class ColumnKernel final : public Kernel {
 public:
  ColumnKernel(const Target& target, const Node& node)
      : simd_(target.simd()),
        is_moments_(node.as<Moments>()),
        columns_(node.output().dim(-1)),
        samples_(node.output().elements() / columns_),
        rows_(node.input(0).elements() / node.output().elements()),
        pitch_(round_up(columns_, kMaxLanes)),
        chunks_(std::max<int64_t>(rows_ / std::max(kSummedFloats / columns_, kMinSummedRows), 1)),
        tasks_(target.tasks_for(target.streaming_cycles(static_cast<double>(rows_ * columns_)), chunks_)) {
    scratch_bytes = (3 * chunks_ + 4) * pitch_ * kFloatBytes;
    inputs.assign(is_moments_ ? 1 : 2, {true, false});
    phases = {{std::string(node.op().name())}};
  }

  void run(const KernelCall& call) const override {
    for (int64_t sample = 0; sample < samples_; ++sample) sum_sample(call, sample);
  }

 private:
  // Each chunk has a row of sums, one of products, and for moments one of centres.
  void sum_sample(const KernelCall& call, int64_t sample) const {
    auto* partials = reinterpret_cast<float*>(call.scratch);
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(chunks_, task, tasks_);
      // Backwards, since the end of what was just written is still in the cache.
      for (int64_t chunk = share.end - 1; chunk >= share.begin; --chunk)
        sum_chunk(call, sample, share_of(rows_, chunk, chunks_), partials + 3 * chunk * pitch_);
    });
    auto* totals = reinterpret_cast<double*>(partials + 3 * chunks_ * pitch_);
    std::fill_n(totals, 2 * pitch_, 0);
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const float* own = partials + 3 * chunk * pitch_;
      const auto count = static_cast<double>(share_of(rows_, chunk, chunks_).size());
      for (int64_t c = 0; c < columns_; ++c) {
        // Moves the sums to the first chunk's centre.
        const double shift = is_moments_ ? double{own[2 * pitch_ + c]} - partials[2 * pitch_ + c] : 0;
        totals[c] += own[c] + count * shift;
        totals[pitch_ + c] += own[pitch_ + c] + shift * (2 * own[c] + count * shift);
      }
    }
    const auto count = static_cast<double>(rows_);
    for (int64_t c = 0; c < columns_; ++c) {
      const double mean = totals[c] / count;
      call.outputs[0].as<float>()[sample * columns_ + c] =
          static_cast<float>(is_moments_ ? partials[2 * pitch_ + c] + mean : totals[c]);
      call.outputs[1].as<float>()[sample * columns_ + c] = static_cast<float>(
          is_moments_ ? std::max(totals[pitch_ + c] / count - mean * mean, 0.0) : totals[pitch_ + c]);
    }
  }

  void sum_chunk(const KernelCall& call, int64_t sample, Range rows, float* own) const {
    const auto block = [&](const Operand& x) {
      return Block{x.as<float>() + (sample * rows_ + rows.begin) * x.pitch, x.pitch};
    };
    const Block a = block(call.inputs[0]);
    std::fill_n(own, 2 * pitch_, 0);
    float* centre = is_moments_ ? own + 2 * pitch_ : call.inputs[2].as<float>();
    const int64_t sampled = std::min(rows.size(), kCentringRows);
    if (is_moments_)
      simd_.fold_columns(FoldOp::sum, {static_cast<const float*>(a.data), a.pitch, centre, 0, sampled, columns_},
                         static_cast<float>(sampled));
    simd_.column_sums(
        {a, is_moments_ ? a : block(call.inputs[1]), centre, rows.size(), columns_, own, own + pitch_, is_moments_});
  }

  const Simd& simd_;
  bool is_moments_;
  int64_t columns_;
  int64_t samples_;
  int64_t rows_;
  int64_t pitch_;
  int64_t chunks_;
  int tasks_;
};

class NormGradientKernel final : public Kernel {
 public:
  NormGradientKernel(const Target& target, const Node& node)
      : simd_(target.simd()),
        op_(*node.as<NormalizeGradient>()),
        has_scale_(node.input(2)),
        columns_(node.output().dim(-1)),
        rows_(node.output().elements() / columns_),
        tasks_(target.tasks_for(static_cast<double>(rows_ * (50 + ceil_div(columns_, simd_.lanes) * 8)), rows_)) {
    inputs = {{false, true}, {false, true}};
    phases = {{"norm_gradient"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const Range rows = share_of(rows_, task, tasks_);
      const int64_t first = rows.begin * columns_;
      simd_.normalize_gradient({call.inputs[0].as<float>() + first, columns_, call.outputs[0].as<float>() + first,
                                columns_, rows.size(), columns_},
                               call.inputs[1].as<float>() + first,
                               {op_.epsilon, op_.centered, has_scale_ ? call.inputs[2].as<float>() : nullptr});
    });
  }

 private:
  const Simd& simd_;
  NormalizeAttributes op_;
  bool has_scale_;
  int64_t columns_;
  int64_t rows_;
  int tasks_;
};

}  // namespace

KernelPtr norm_gradient_kernel(const Target& target, const Node& node) {
  if (node.as<Moments>() || node.as<CenteredSums>()) return std::make_shared<ColumnKernel>(target, node);
  const auto* op = node.as<NormalizeGradient>();
  return op != nullptr && op->axis == node.output().rank() - 1 ? std::make_shared<NormGradientKernel>(target, node)
                                                               : nullptr;
}

}  // namespace dunnock::cpu
