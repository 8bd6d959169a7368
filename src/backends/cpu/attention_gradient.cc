// The gradient of attention, a head and a block of queries at a time.
#include "backends/cpu/kernels.h"
#include "backends/cpu/panels.h"
#include "core/axes.h"
#include "ops/gradients.h"

namespace dunnock::cpu {
namespace {

// Queries at a time: whole tiles, and enough to repay adding their sums to the keys' gradients.
constexpr int64_t kGradientRows = 3 * kWholeTiles;

class AttentionGradientKernel final : public Kernel {
 public:
  AttentionGradientKernel(const Target& target, const Node& node, const AttentionAttributes& op)
      : simd_(target.simd()),
        op_(op),
        matrices_(node.output().dim(0) * op.heads),
        queries_(node.output().dim(1)),
        keys_(node.input(2).dim(1)),
        key_size_(node.input(2).dim(2) / op.heads),
        value_size_(node.input(3).dim(2) / op.heads),
        score_pitch_(round_up(keys_, kMaxLanes) | kMaxLanes),
        panel_floats_(round_up(std::max(keys_, kGradientRows), kMaxLanes) *
                      round_up(std::max(key_size_, value_size_), kMaxLanes)) {
    if (node.input(4)) mask_strides_ = broadcast_strides(node.input(4).shape());
    for (int64_t i = 0; i < kGradientRows; ++i) each_row_[i] = static_cast<int32_t>(i * score_pitch_);
    const double flops = 2.0 * static_cast<double>(matrices_ * queries_) *
                         static_cast<double>(keys_ * (3 * key_size_ + 2 * value_size_));
    scratch_tasks = target.tasks_for(2 * target.arithmetic_cycles(flops), matrices_);
    task_scratch_bytes = (2 * kGradientRows * score_pitch_ + 4 * panel_floats_) * kFloatBytes;
    inputs.assign(4, {true, false});
    phases = {{"attention_gradient", flops}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(scratch_tasks, [&](int task) {
      const Range share = share_of(matrices_, task, scratch_tasks);
      for (int64_t i = share.begin; i < share.end; ++i)
        run_head(call, i / op_.heads, i % op_.heads, call.scratch_of<float>(task));
    });
  }

 private:
  // One head's part of an operand.
  struct Matrix {
    float* row(int64_t index) const { return data + index * pitch; }

    float* data;
    int64_t pitch;
    int64_t columns;
  };

  // out += scores' m, for a block of queries. The first block overwrites.
  void add_transposed(const float* scores, const Matrix& m, Range rows, const Matrix& out, float* packed) const {
    const Panels panels(simd_, rows.size(), m.columns);
    panels.pack(simd_, m.row(rows.begin), m.pitch, false, packed);
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      float* c = out.data + panels.columns(panel).begin;
      multiply_panel(simd_, {scores, 1, nullptr, each_row_.data()}, packed + panels.offset(panel), keys_, rows.size(),
                     panels.columns(panel).size(), c, out.pitch, {nullptr, rows.begin > 0 ? c : nullptr, out.pitch});
    }
  }

  void run_head(const KernelCall& call, int64_t sample, int64_t head, float* weights) const {
    const auto matrix = [&](const Operand& x, int64_t length, int64_t size) {
      return Matrix{x.as<float>() + sample * length * x.pitch + head * size, x.pitch, size};
    };
    const Matrix dy = matrix(call.inputs[0], queries_, value_size_);
    const Matrix q = matrix(call.inputs[1], queries_, key_size_);
    const Matrix k = matrix(call.inputs[2], keys_, key_size_);
    const Matrix v = matrix(call.inputs[3], keys_, value_size_);
    const Matrix dq = matrix(call.outputs[0], queries_, key_size_);
    float* slopes = weights + kGradientRows * score_pitch_;
    const auto packed = [&](int index) { return slopes + kGradientRows * score_pitch_ + index * panel_floats_; };
    const Panels panels[] = {{simd_, key_size_, keys_}, {simd_, value_size_, keys_}, {simd_, keys_, key_size_}};
    panels[0].pack(simd_, k.data, k.pitch, true, packed(0));
    panels[1].pack(simd_, v.data, v.pitch, true, packed(1));
    panels[2].pack(simd_, k.data, k.pitch, false, packed(2));
    const int64_t blocks = ceil_div(queries_, kGradientRows);
    for (int64_t block = 0; block < blocks; ++block) {
      const Range rows = share_of(queries_, block, blocks);
      SoftmaxOptions options = {.scale = op_.scale, .zero_nan = op_.zero_nan};
      if (!mask_strides_.empty()) options.mask = mask_block(call.inputs[4], mask_strides_, {sample, head, rows.begin});
      multiply(simd_, {q.row(rows.begin), q.pitch}, panels[0], packed(0), rows.size(), weights, score_pitch_);
      simd_.softmax({weights, score_pitch_, weights, score_pitch_, rows.size(), keys_}, options);
      multiply(simd_, {dy.row(rows.begin), dy.pitch}, panels[1], packed(1), rows.size(), slopes, score_pitch_);
      simd_.softmax_gradient({weights, score_pitch_, slopes, score_pitch_, rows.size(), keys_}, op_.scale);
      multiply(simd_, {slopes, score_pitch_}, panels[2], packed(2), rows.size(), dq.row(rows.begin), dq.pitch);
      add_transposed(slopes, q, rows, matrix(call.outputs[1], keys_, key_size_), packed(3));
      add_transposed(weights, dy, rows, matrix(call.outputs[2], keys_, value_size_), packed(3));
    }
  }

  const Simd& simd_;
  AttentionAttributes op_;
  int64_t matrices_;
  int64_t queries_;
  int64_t keys_;
  int64_t key_size_;
  int64_t value_size_;
  int64_t score_pitch_;
  int64_t panel_floats_;
  Dims mask_strides_;
  std::array<int32_t, kGradientRows> each_row_{};
};

}  // namespace

KernelPtr attention_gradient_kernel(const Target& target, const Node& node) {
  const auto* op = node.as<AttentionGradient>();
  return op != nullptr ? std::make_shared<AttentionGradientKernel>(target, node, *op) : nullptr;
}

}  // namespace dunnock::cpu
