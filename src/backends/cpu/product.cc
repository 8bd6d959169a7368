// Products whose right-hand side is computed, and so is packed during the run: batched matmul and attention.
#include <numeric>

#include "backends/cpu/kernels.h"
#include "backends/cpu/panels.h"
#include "core/axes.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "backends/cpu/stack.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kLineFloats = kCacheLine / sizeof(float);
// Rows of a at a time. A block of attention scores then stays in the first-level cache for up to 256 keys.
constexpr int64_t kRowsPerBlock = 24;

void prefetch_rows(const float* data, int64_t pitch, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLineFloats)
      __builtin_prefetch(data + row * pitch + column, 0, 2);
  }
}

class BatchedProduct final : public Kernel {
 public:
  BatchedProduct(const Target& target, const Node& node)
      : simd_(target.simd()),
        transposed_(node.as<MatMul>()->transpose_b),
        has_bias_(node.input(2)),
        columns_(node.output().dim(-1)),
        panels_(simd_, node.input(0).dim(-1), columns_), stack_(node) {
    const double flops = 2.0 * static_cast<double>(node.output().elements()) * static_cast<double>(panels_.depth());
    tasks_ = target.tasks_for(target.arithmetic_cycles(flops), stack_.rows());
    const int64_t task_floats = round_up(panels_.floats(), kLineFloats);
    scratch_tasks = tasks_;
    task_scratch_bytes = task_floats * static_cast<int64_t>(sizeof(float));
    inputs = {{true, false}, {true, false}};
    output_any_pitch = true;
    phases = {{"matmul", flops}};
  }

  void run(const KernelCall& call) const override {
    const Operand& a = call.inputs[0];
    const Operand& b = call.inputs[1];
    const Operand& c = call.outputs[0];
    call.in_parallel(tasks_, [&](int task) {
      float* packed = call.scratch_of<float>(task);
      stack_.for_each_matrix(task, tasks_, [&](const MatrixStack::Share& share) {
        const int64_t b_rows = transposed_ ? columns_ : panels_.depth();
        panels_.pack(simd_, b.as<float>() + share.b_matrix * b_rows * b.pitch, b.pitch, transposed_, packed);
        for (int64_t row = 0; row < share.rows; row += 4 * kRowsPerBlock) {
          const int64_t count = std::min(4 * kRowsPerBlock, share.rows - row);
          float* out = c.as<float>() + (share.c_row + row) * c.pitch;
          multiply(simd_, {a.as<float>() + (share.a_row + row) * a.pitch, a.pitch}, panels_,
                   packed, count, out, c.pitch);
          if (has_bias_)
            simd_.map_function(MapOp::add)(
                {{{out, c.pitch}, {call.inputs[2].as<float>()}}, out, c.pitch, count, columns_});
        }
      });
    });
  }

 private:
  const Simd& simd_;
  bool transposed_;
  bool has_bias_;
  int64_t columns_;
  Panels panels_;
  MatrixStack stack_;
  int tasks_;
};

// Never holds more than one block of rows of the scores.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Target& target, const Node& node, const AttentionAttributes& op)
      : simd_(target.simd()),
        op_(op),
        batch_(node.output().dim(0)),
        queries_(node.output().dim(1)),
        keys_(node.input(1).dim(1)),
        value_size_(node.output().dim(2) / op.heads),
        key_panels_(simd_, node.input(0).dim(2) / op.heads, keys_),
        value_panels_(simd_, keys_, value_size_),
        score_pitch_(round_up(keys_, kLineFloats)) {
    if (node.input(3)) mask_strides_ = broadcast_strides(node.input(3).shape());
    if (queries_ == 1 && keys_ > 1) {
      each_key_.resize(keys_);
      std::iota(each_key_.begin(), each_key_.end(), 0);
    }
    const double flops = 2.0 * static_cast<double>(batch_ * op.heads * queries_) *
                         static_cast<double>(keys_ * (key_panels_.depth() + value_size_));
    // With one query, the time goes into reading keys and values.
    tasks_ = target.tasks_for((packs() ? 2 : 8) * target.arithmetic_cycles(flops), batch_ * op.heads * queries_);
    const int64_t task_floats =
        packs() ? round_up(key_panels_.floats() + value_panels_.floats(), kLineFloats) + kRowsPerBlock * score_pitch_
                : score_pitch_;
    scratch_tasks = tasks_;
    task_scratch_bytes = task_floats * static_cast<int64_t>(sizeof(float));
    inputs.assign(3, {true, false});
    output_any_pitch = true;
    phases = {{"attention", flops}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      float* scratch = call.scratch_of<float>(task);
      for_each_matrix(batch_ * op_.heads, queries_, task, tasks_, [&](int64_t matrix, Range rows) {
        run_head(call, matrix / op_.heads, matrix % op_.heads, rows, scratch);
      });
    });
  }

 private:
  // One query uses each key once, which does not pay for packing.
  bool packs() const { return each_key_.empty(); }

  void run_head(const KernelCall& call, int64_t sample, int64_t head, Range rows, float* scores) const {
    const auto start_of = [&](const Operand& x, int64_t length, int64_t size) {
      return x.as<float>() + sample * length * x.pitch + head * size;
    };
    const auto normalize = [&](int64_t row, int64_t count) {
      SoftmaxOptions options = {.scale = op_.scale, .zero_nan = op_.zero_nan};
      if (!mask_strides_.empty()) {
        options.mask = {call.inputs[3].as<float>() + offset_of({sample, head, row}, mask_strides_), mask_strides_[2],
                        mask_strides_[3] == 0};
      }
      simd_.softmax({scores, score_pitch_, scores, score_pitch_, count, keys_}, options);
    };
    const int64_t size = key_panels_.depth();
    const int64_t q_pitch = call.inputs[0].pitch;
    const int64_t k_pitch = call.inputs[1].pitch;
    const int64_t v_pitch = call.inputs[2].pitch;
    const int64_t out_pitch = call.outputs[0].pitch;
    const float* q = start_of(call.inputs[0], queries_, size);
    const float* k = start_of(call.inputs[1], keys_, size);
    const float* v = start_of(call.inputs[2], keys_, value_size_);
    float* out = start_of(call.outputs[0], queries_, value_size_);
    if (!packs()) {
      constexpr int64_t kKeys = 16;
      const float no_bias = 0;
      for (int64_t key = 0; key < keys_; key += kKeys) {
        const int64_t count = std::min(kKeys, keys_ - key);
        // Fetching the values beside the next keys keeps two streams from memory going.
        prefetch_rows(v + key * v_pitch, v_pitch, count, value_size_);
        prefetch_rows(k + (key + count) * k_pitch, k_pitch, std::min(kKeys, keys_ - key - count), size);
        simd_.dots(
            {k + key * k_pitch, k_pitch, nullptr, nullptr, q, scores + key, 1, count, size, 1, {&no_bias}, nullptr, 0},
            size);
      }
      normalize(0, 1);
      simd_.blend({{v, v_pitch, out, out_pitch, 1, value_size_}, each_key_.data(), scores, keys_});
      return;
    }
    float* keys = scores + kRowsPerBlock * score_pitch_;
    float* values = keys + key_panels_.floats();
    key_panels_.pack(simd_, k, k_pitch, true, keys);
    value_panels_.pack(simd_, v, v_pitch, false, values);
    for (int64_t row = rows.begin; row < rows.end; row += kRowsPerBlock) {
      const int64_t count = std::min(kRowsPerBlock, rows.end - row);
      multiply(simd_, {q + row * q_pitch, q_pitch}, key_panels_, keys, count, scores, score_pitch_);
      normalize(row, count);
      multiply(simd_, {scores, score_pitch_}, value_panels_, values, count, out + row * out_pitch, out_pitch);
    }
  }

  const Simd& simd_;
  AttentionAttributes op_;
  int64_t batch_;
  int64_t queries_;
  int64_t keys_;
  int64_t value_size_;
  Panels key_panels_;
  Panels value_panels_;
  int64_t score_pitch_;
  Dims mask_strides_;
  std::vector<int32_t> each_key_;
  int tasks_;
};

}  // namespace

KernelPtr product_kernel(const Target& target, const Node& node) {
  if (node.output().dtype() != DType::f32) return nullptr;
  if (const auto* op = node.as<Attention>()) return std::make_shared<AttentionKernel>(target, node, *op);
  return node.as<MatMul>() ? std::make_shared<BatchedProduct>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
