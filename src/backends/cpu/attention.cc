// Attention, a head and a block of queries at a time.
#include "ops/attention.h"

#include <numeric>

#include "backends/cpu/kernels.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/stack.h"

namespace dunnock::cpu {
namespace {

// Queries at a time. A block of scores then stays in the first-level cache for up to 256 keys.
constexpr int64_t kQueriesPerBlock = 24;

void prefetch_rows(const float* data, int64_t pitch, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLineFloats)
      __builtin_prefetch(data + row * pitch + column, 0, 2);
  }
}

// One of a head's two products, whose right-hand side is packed during the run. In bf16, pairs of terms share a word.
class HeadProduct {
 public:
  HeadProduct(const Simd& simd, int64_t depth, int64_t columns, bool in_bf16)
      : simd_(simd), depth_(depth), panels_(simd, in_bf16 ? ceil_div(depth, 2) : depth, columns) {
    for (int32_t term = 0; in_bf16 && term < depth; term += 2) pairs_.push_back(term);
  }

  int64_t packed_floats() const { return round_up(panels_.floats(), kLineFloats); }
  int64_t scratch_floats() const {
    return pairs_.empty() ? 0 : round_up(panels_.depth() * kMaxPanelVectors * kMaxLanes, kLineFloats);
  }

  // A transposed matrix has an even depth.
  void pack(const float* source, int64_t pitch, bool transposed, float* packed, float* scratch) const {
    if (pairs_.empty()) return panels_.pack(simd_, source, pitch, transposed, packed);
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const Range part = panels_.columns(panel);
      float* to = packed + panels_.offset(panel);
      if (transposed) {
        simd_.bf16.narrow(
            {source + part.begin * pitch, pitch, reinterpret_cast<uint16_t*>(scratch), depth_, part.size(), depth_});
        simd_.transpose({scratch, panels_.depth(), to, panels_.width(panel), part.size(), panels_.depth()});
      } else {
        simd_.bf16.narrow_pairs(
            {source + part.begin, pitch, reinterpret_cast<int32_t*>(to), panels_.width(panel), depth_, part.size()});
      }
    }
  }

  void multiply(const Rows& m, const float* packed, float* scratch) const {
    if (pairs_.empty()) return cpu::multiply(simd_, {m.in, m.in_pitch}, panels_, packed, m.rows, m.out, m.out_pitch);
    auto* halves = reinterpret_cast<uint16_t*>(scratch);
    const int64_t pitch = 2 * panels_.depth();
    for (int64_t row = 1; row <= m.rows; ++row) halves[row * pitch - 1] = 0;
    simd_.bf16.narrow({m.in, m.in_pitch, halves, pitch, m.rows, depth_});
    cpu::multiply(simd_, {halves, pitch, nullptr, pairs_.data(), 2}, panels_, packed, m.rows, m.out, m.out_pitch,
                  simd_.bf16.gemm);
  }

 private:
  const Simd& simd_;
  int64_t depth_;
  Panels panels_;
  std::vector<int32_t> pairs_;  // The offset of each. Empty in fp32.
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
        key_size_(node.input(0).dim(2) / op.heads),
        in_bf16_(target.precision() == DType::bf16 && simd_.bf16.gemm != nullptr && key_size_ % 2 == 0),
        by_keys_(simd_, key_size_, keys_, in_bf16_),
        by_values_(simd_, keys_, value_size_, in_bf16_),
        score_pitch_(round_up(keys_, kLineFloats)) {
    if (node.input(3)) mask_strides_ = broadcast_strides(node.input(3).shape());
    if (queries_ == 1 && keys_ > 1) {
      each_key_.resize(keys_);
      std::ranges::iota(each_key_, 0);
    }
    const double flops = 2.0 * static_cast<double>(batch_ * op.heads * queries_) *
                         static_cast<double>(keys_ * (key_size_ + value_size_));
    // With one query, the time goes into reading keys and values.
    tasks_ = target.tasks_for((packs() ? 2 : 8) * target.arithmetic_cycles(flops), batch_ * op.heads * queries_);
    const int64_t task_floats = packs() ? by_keys_.packed_floats() + by_values_.packed_floats() +
                                              std::max(by_keys_.scratch_floats(), by_values_.scratch_floats()) +
                                              kQueriesPerBlock * score_pitch_
                                        : score_pitch_;
    scratch_tasks = tasks_;
    task_scratch_bytes = task_floats * kFloatBytes;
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
      if (!mask_strides_.empty()) options.mask = mask_block(call.inputs[3], mask_strides_, {sample, head, row});
      simd_.softmax({scores, score_pitch_, scores, score_pitch_, count, keys_}, options);
    };
    const int64_t size = key_size_;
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
      for (int64_t key = 0; key < keys_; key += kKeys) {
        const int64_t count = std::min(kKeys, keys_ - key);
        // Fetching the values beside the next keys keeps two streams from memory going.
        prefetch_rows(v + key * v_pitch, v_pitch, count, value_size_);
        prefetch_rows(k + (key + count) * k_pitch, k_pitch, std::min(kKeys, keys_ - key - count), size);
        simd_.dots({k + key * k_pitch, k_pitch, nullptr, nullptr, q, scores + key, 1, count, size, 1}, size);
      }
      normalize(0, 1);
      simd_.blend({{v, v_pitch, out, out_pitch, 1, value_size_}, each_key_.data(), scores, keys_});
      return;
    }
    float* keys = scores + kQueriesPerBlock * score_pitch_;
    float* values = keys + by_keys_.packed_floats();
    float* scratch = values + by_values_.packed_floats();
    by_keys_.pack(k, k_pitch, true, keys, scratch);
    by_values_.pack(v, v_pitch, false, values, scratch);
    for (int64_t row = rows.begin; row < rows.end; row += kQueriesPerBlock) {
      const int64_t count = std::min(kQueriesPerBlock, rows.end - row);
      by_keys_.multiply({q + row * q_pitch, q_pitch, scores, score_pitch_, count}, keys, scratch);
      normalize(row, count);
      by_values_.multiply({scores, score_pitch_, out + row * out_pitch, out_pitch, count}, values, scratch);
    }
  }

  const Simd& simd_;
  AttentionAttributes op_;
  int64_t batch_;
  int64_t queries_;
  int64_t keys_;
  int64_t value_size_;
  int64_t key_size_;
  bool in_bf16_;
  HeadProduct by_keys_;
  HeadProduct by_values_;
  int64_t score_pitch_;
  Dims mask_strides_;
  std::vector<int32_t> each_key_;
  int tasks_;
};

}  // namespace

Block mask_block(const Operand& mask, const Dims& strides, const Dims& index) {
  return {mask.as<float>() + offset_of(index, strides), strides[2], strides[3] == 0};
}

KernelPtr attention_kernel(const Target& target, const Node& node) {
  const auto* op = node.output().dtype() == DType::f32 ? node.as<Attention>() : nullptr;
  return op != nullptr ? std::make_shared<AttentionKernel>(target, node, *op) : nullptr;
}

}  // namespace dunnock::cpu
