// Products with the panels of language models: one matrix for all rows, or an expert for each.
#include <cmath>
#include <mutex>

#include "backends/cpu/convolution.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/stored_panels.h"
#include "core/axes.h"
#include "eval/known.h"
#include "eval/parts.h"
#include "ops/coded.h"
#include "ops/decoding.h"
#include "ops/indexing.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

class StoredProduct : public Kernel {
 protected:
  StoredProduct(const Target& target, const Node& node, const StoredMatrix& matrix, bool is_backward)
      : StoredProduct(target, node,
                      {target.simd(), matrix.encoding(), matrix.rows(), matrix.columns(), matrix.row_bytes()},
                      matrix.encoding(), is_backward) {}
  StoredProduct(const Target& target, const Node& node, StoredPanels panels, Encoding encoding, bool is_backward)
      : simd_(target.simd()),
        panels_(std::make_shared<StoredPanels>(std::move(panels))),
        rows_(node.output().dim(0)),
        depth_(node.input(0).dim(1)),
        is_backward_(is_backward),
        rounded_pitch_(panels_->is_coded() && !is_backward
                           ? depth_ / kBlockTerms * static_cast<int64_t>(sizeof(RoundedBlock))
                           : 0) {
    const double flops = 2.0 * static_cast<double>(node.output().elements() * depth_);
    const double cycles = target.arithmetic_cycles(flops) / (rounded_pitch_ > 0 ? simd_.integer_speed : 1);
    scratch_tasks = target.tasks_for(
        std::max(cycles, 4 * target.streaming_cycles(static_cast<double>(panels_->bytes()) / 4)), parts());
    rounding_tasks_ = target.tasks_for(static_cast<double>(rows_ * depth_) / 4, rows_);
    task_scratch_bytes = panels_->product_bytes();
    scratch_bytes = round_up(rows_ * rounded_pitch_, kCacheLine);
    inputs = {{true, false}};
    output_any_pitch = true;
    phases = {{text("{}_{}{}", node.as<ExpertMatMul>() ? "experts" : "dense", info_of(encoding).name,
                    is_backward ? "_backward" : ""),
               flops}};
  }

  Tensor pack(Target& target, const StoredMatrix& matrix) const {
    const auto fill = [panels = panels_, matrix](std::byte* packed) {
      panels->pack(matrix, {0, panels->count()}, packed, allocate(panels->packing_bytes()).get());
    };
    return target.prepare({matrix.identity().then("stored panels"), panels_->bytes(), fill, panels_->packing_bytes()});
  }

  // With codes, the products are multiplied by `factor`.
  void multiply(const KernelCall& call, StoredPanels::Product p, const std::byte* packed, float factor = 1) const {
    if (rounded_pitch_ > 0) {
      const int tasks = p.rows == rows_ ? rounding_tasks_ : 1;
      call.in_parallel(tasks, [&](int task) {
        const Range rows = share_of(p.rows, task, tasks);
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          const std::span blocks(reinterpret_cast<RoundedBlock*>(call.scratch + row * rounded_pitch_),
                                 depth_ / kBlockTerms);
          simd_.round_blocks(static_cast<const float*>(p.in) + row * p.in_pitch, std::ssize(blocks), panels_->kind(),
                             blocks.data());
          for (RoundedBlock& block : blocks) {
            block.scale *= factor;
            block.total *= factor;
          }
        }
      });
      std::tie(p.in, p.in_pitch) = std::pair(call.scratch, rounded_pitch_);
    }
    // The parts that do not go round evenly are shared by rows, if there are enough of those.
    const int64_t whole = parts() - (p.rows >= kWholeTiles * scratch_tasks ? parts() % scratch_tasks : 0);
    call.in_parallel(scratch_tasks, [&](int task) {
      const auto take = [&](const StoredPanels::Product& some, Range own) {
        auto* scratch = call.scratch_of<float>(task);
        is_backward_ ? panels_->multiply_backward(some, packed, own, scratch)
                     : panels_->multiply(some, packed, own, scratch);
      };
      take(p, share_of(whole, task, scratch_tasks));
      if (whole < parts())
        take(p.only(share_of(p.rows, task, scratch_tasks), rounded_pitch_ > 0 ? 1 : sizeof(float)), {whole, parts()});
    });
  }

  const Simd& simd_;
  std::shared_ptr<const StoredPanels> panels_;
  int64_t rows_;
  int64_t depth_;

 private:
  int64_t parts() const { return is_backward_ ? panels_->strips() : panels_->count(); }

  bool is_backward_;
  int64_t rounded_pitch_;  // 0 if the input stays fp32.
  int rounding_tasks_;
};

class DenseProduct final : public StoredProduct {
 public:
  DenseProduct(Target& target, const Node& node, const StoredMatMul& op)
      : StoredProduct(target, node, op.matrix, op.is_backward), packed_(pack(target, op.matrix)), adds_(node.input(1)) {
    inputs.push_back({true, true});
    weights = target.take_weights();
  }

  void run(const KernelCall& call) const override {
    const Operand addend = adds_ ? call.inputs[1] : Operand();
    multiply(call,
             {call.inputs[0].data, call.inputs[0].pitch, call.outputs[0].as<float>(), call.outputs[0].pitch, rows_,
              addend.as<float>(), addend.pitch},
             packed_.data());
  }

 private:
  Tensor packed_;
  bool adds_;
};

// Nothing unless the model allows it, and the blocks of the weights have a coded form.
std::optional<Encoding> rounded_encoding(const Node& node) {
  const auto* op = node.as<BlockMatMul>();
  if (op == nullptr || !op->rounds_input || !has_constant_weights(node) || node.input(0).rank() != 2 ||
      node.input(1).dtype() != DType::u8 || op->block[0] != 1 || op->block[1] % kBlockTerms != 0 ||
      node.input(0).dim(1) % kBlockTerms != 0)
    return std::nullopt;
  const bool is_symmetric = scalar_of(node.input(3)) == 1 << (op->bits - 1);
  if (op->bits == 4) return is_symmetric ? Encoding::q4_0 : Encoding::q4_1;
  return op->bits == 8 && is_symmetric ? std::optional(Encoding::q8_0) : std::nullopt;
}

// A product with blocks of codes from an ONNX file. Its scales become fp16, so a power of two, which follows the
// panels, brings them into that range.
class BlockProduct final : public StoredProduct {
 public:
  BlockProduct(Target& target, const Node& node, Encoding encoding)
      : StoredProduct(target, node, {target.simd(), encoding, node.output().dim(1), node.input(0).dim(1), 0}, encoding,
                      false) {
    const ConstantPtr sources[] = {constant_of(node.input(1)), constant_of(node.input(2)), constant_of(node.input(3))};
    const auto fill = [=, panels = panels_, block = node.as<BlockMatMul>()->block[1]](std::byte* packed) {
      pack_blocks(*panels, info_of(encoding).has_minimum, block,
                  {sources[0]->get(), sources[1]->get(), sources[2]->get()}, packed);
    };
    Digest identity = node.op().identity().then("rounded");
    int64_t working = panels_->packing_bytes();
    for (const ConstantPtr& source : sources) {
      identity = identity.then(source->identity());
      working += working_bytes(*source);
    }
    packed_ = target.prepare({identity, panels_->bytes() + kFloatBytes, fill, working});
    weights = target.take_weights();
  }

  void run(const KernelCall& call) const override {
    multiply(call,
             {call.inputs[0].data, call.inputs[0].pitch, call.outputs[0].as<float>(), call.outputs[0].pitch, rows_},
             packed_.data(), floats_of(packed_)[panels_->bytes() / kFloatBytes]);
  }

 private:
  static void pack_blocks(const StoredPanels& panels, bool has_minimum, int64_t block_size,
                          const std::array<Tensor, 3>& parts, std::byte* packed) {
    const auto& [codes, scales, zeros] = parts;
    float largest = 0;
    for (const float scale : scales.values<float>())
      largest = std::isfinite(scale) ? std::max(largest, std::abs(scale)) : largest;
    const float factor = std::ldexp(1.0f, std::ilogb(std::max(largest, 1e-20f)) - 10);
    reinterpret_cast<float*>(packed)[panels.bytes() / kFloatBytes] = factor;
    const Dims scale_strides = broadcast_strides(scales.shape());
    const Dims zero_strides = broadcast_strides(zeros.shape());
    const auto* code = reinterpret_cast<const uint8_t*>(codes.data());
    std::vector<CodeBlock> blocks(codes.shape()[1] / kBlockTerms);
    for (int64_t row = 0; row < codes.shape()[0]; ++row) {
      for (int64_t i = 0; i < std::ssize(blocks); ++i) {
        const auto place = [&](const Dims& strides) {
          return row * strides[0] + i * kBlockTerms / block_size * strides[1];
        };
        const float scale = floats_of(scales)[place(scale_strides)] / factor;
        const auto zero = load_element<double>(zeros.dtype(), zeros.data(), place(zero_strides));
        const int offset = has_minimum ? 0 : static_cast<int>(zero);
        blocks[i] = {{scale, scale}, scale * static_cast<float>(zero - offset)};
        for (int8_t& own : blocks[i].codes) own = static_cast<int8_t>(*code++ - offset);
      }
      panels.pack_codes(blocks, row, packed);
    }
  }

  Tensor packed_;
};

// Each expert takes all its rows at once.
class ExpertProduct final : public StoredProduct {
 public:
  ExpertProduct(Target& target, const Node& node, const ExpertMatMul& op)
      : StoredProduct(target, node, op.experts->at(0), op.is_backward),
        experts_(op.experts),
        columns_(node.output().dim(1)),
        cache_(target.terms->weights.on_demand),
        gathered_at_(scratch_bytes) {
    scratch_bytes += rows_ * (depth_ + columns_) * kFloatBytes;
    if (cache_) {
      cache_->expect(panels_->bytes());
      task_scratch_bytes = std::max(task_scratch_bytes, panels_->packing_bytes());
      return;
    }
    for (const StoredMatrix& matrix : *experts_) packed_.push_back(pack(target, matrix));
    weights = target.take_weights();
  }

  void run(const KernelCall& call) const override {
    const std::span choices(call.inputs[1].as<const int64_t>(), rows_);
    const int64_t count = std::ssize(*experts_);
    const Operand& x = call.inputs[0];
    const Operand& y = call.outputs[0];
    float* in = reinterpret_cast<float*>(call.scratch + gathered_at_);
    float* out = in + rows_ * depth_;
    for (int64_t expert = 0; expert < count; ++expert) {
      int64_t rows = 0;
      const auto for_rows = [&](auto visit) {
        rows = 0;
        for (int64_t row = 0; row < rows_; ++row) {
          if (checked_index(choices[row], count) == expert) visit(row, rows++);
        }
      };
      for_rows([&](int64_t row, int64_t i) { std::copy_n(x.as<float>() + row * x.pitch, depth_, in + i * depth_); });
      if (rows == 0) continue;
      multiply(call, {in, depth_, out, columns_, rows},
               cache_ ? load(call, (*experts_)[expert]) : packed_[expert].data());
      for_rows(
          [&](int64_t row, int64_t i) { std::copy_n(out + i * columns_, columns_, y.as<float>() + row * y.pitch); });
    }
  }

 private:
  const std::byte* load(const KernelCall& call, const StoredMatrix& matrix) const {
    return cache_->get(matrix.identity(), [&](std::byte* packed) {
      std::once_flag failing;
      std::exception_ptr failure;
      call.in_parallel(scratch_tasks, [&](int task) {
        try {
          panels_->pack(matrix, share_of(panels_->count(), task, scratch_tasks), packed, call.scratch_of(task));
        } catch (...) {
          std::call_once(failing, [&] { failure = std::current_exception(); });
        }
      });
      if (failure) std::rethrow_exception(failure);
    });
  }

  Experts experts_;
  int64_t columns_;
  std::shared_ptr<WeightCache> cache_;  // Null if all are packed beforehand.
  std::vector<Tensor> packed_;
  int64_t gathered_at_;
};

}  // namespace

bool rounds_input(const Node& node) {
  return rounded_encoding(node).has_value();
}

KernelPtr stored_product_kernel(Target& target, const Node& node) {
  if (const std::optional<Encoding> encoding = rounded_encoding(node))
    return std::make_shared<BlockProduct>(target, node, *encoding);
  if (const auto* op = node.as<StoredMatMul>()) return std::make_shared<DenseProduct>(target, node, *op);
  const auto* op = node.as<ExpertMatMul>();
  return op != nullptr ? std::make_shared<ExpertProduct>(target, node, *op) : nullptr;
}

}  // namespace dunnock::cpu
