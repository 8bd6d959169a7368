// Integer products whose right-hand side is computed, and so is packed during the run.
#include <utility>

#include "backends/cpu/integer_finish.h"
#include "backends/cpu/integer_panels.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/padded_band.h"
#include "backends/cpu/stack.h"
#include "ops/matmul.h"

namespace dunnock::cpu {
namespace {

using enum IntegerOperands::Index;

class IntegerProduct final : public Kernel {
 public:
  IntegerProduct(const Target& target, const Node& node)
      : simd_(target.simd()),
        transposed_(layer_of<MatMul>(node)->transpose_b),
        input_type_(node.input(kInput).dtype()),
        out_size_(static_cast<int64_t>(size_of(node.output().dtype()))),
        columns_(node.output().dim(-1)),
        depth_(node.input(kInput).dim(-1)),
        stack_(node),
        steps_(depth_, depth_, simd_.integer_step),
        packer_(simd_, steps_, node.input(kWeights).dtype()),
        panels_(simd_, packer_.column_bytes() / 4, columns_),
        terms_(node, depth_),
        convert_(simd_, input_type_, integer_operand(simd_)),
        zero_step_(node.input(kInputZero).elements() > 1 ? 1 : 0),
        needs_row_sums_(shared_weight_zero(node) != 0) {
    packer_.expect_row_sums(shared_weight_zero(node).value_or(1));
    offsets_ = steps_.offsets();
    const double flops = 2.0 * static_cast<double>(node.output().elements()) * static_cast<double>(depth_);
    scratch_tasks = target.tasks_for(target.arithmetic_cycles(flops) / simd_.integer_speed, stack_.rows());
    const auto reserve = [&](int64_t bytes) {
      return std::exchange(task_scratch_bytes, task_scratch_bytes + round_up(bytes, kCacheLine));
    };
    reserve(panels_.floats() * 4);
    at_ = {reserve(target.padded(columns_) * 4), reserve(terms_.words() * 4), reserve(2 * kRowsPerBlock * 4),
           reserve(std::max(packer_.scratch_bytes(), kRowsPerBlock * depth_ * convert_.size() + kCacheLine))};
    inputs = {{true, false}, {true, false}};
    output_any_pitch = true;
    phases = {{"int8_matmul", flops}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(scratch_tasks, [&](int task) {
      std::byte* scratch = call.scratch_of(task);
      stack_.for_each_matrix(task, scratch_tasks, [&](const MatrixStack::Share& share) {
        prepare(call, share.b_matrix, scratch);
        for (int64_t row = 0; row < share.rows; row += kRowsPerBlock)
          multiply(call, share.a_row + row, share.c_row + row, std::min(kRowsPerBlock, share.rows - row), scratch);
      });
    });
  }

 private:
  void prepare(const KernelCall& call, int64_t matrix, std::byte* scratch) const {
    const Operand& b = call.inputs[kWeights];
    const uint8_t* source = b.as<uint8_t>() + matrix * (transposed_ ? columns_ : depth_) * b.pitch;
    auto* sums = reinterpret_cast<int32_t*>(scratch + at_.sums);
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const Range columns = panels_.columns(panel);
      packer_.pack(source + columns.begin * (transposed_ ? b.pitch : 1), b.pitch, transposed_, columns.size(),
                   scratch + 4 * panels_.offset(panel), sums + columns.begin, scratch + at_.rest);
    }
    const int32_t zero = zero_step_ == 0 ? as_dot_operand(*call.inputs[kInputZero].data, input_type_) : 0;
    terms_.derive({call.inputs[kBias].data, call.inputs[kWeightZero].data, call.inputs[kMultiplier].data, sums, zero},
                  reinterpret_cast<int32_t*>(scratch + at_.terms));
  }

  void multiply(const KernelCall& call, int64_t a_row, int64_t c_row, int64_t rows, std::byte* scratch) const {
    const Operand& in = call.inputs[kInput];
    const Operand& out = call.outputs[0];
    LeftMatrix a = {in.data + a_row * in.pitch, in.pitch, nullptr, offsets_.data(), 1};
    if (convert_.changes_type() || steps_.overreaches()) {
      convert_({in.data + a_row * in.pitch, in.pitch, scratch + at_.rest, depth_, rows, depth_});
      a = {scratch + at_.rest, depth_, nullptr, offsets_.data(), convert_.size()};
    }
    auto* row_sums = reinterpret_cast<int32_t*>(scratch + at_.rows);
    int32_t* zeros = row_sums + kRowsPerBlock;
    if (needs_row_sums_) packer_.sum_rows(a, rows, row_sums);
    for (int64_t i = 0; i < rows * zero_step_; ++i)
      zeros[i] = as_dot_operand(call.inputs[kInputZero].data[a_row + i], input_type_);
    IntegerFinish finish = terms_.finish(reinterpret_cast<int32_t*>(scratch + at_.terms));
    terms_.add_row_terms(finish, zero_step_ != 0 ? zeros : nullptr, needs_row_sums_ ? row_sums : nullptr);
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const Range columns = panels_.columns(panel);
      finish.column = columns.begin;
      simd_.integer_gemm(
          {a.data, a.pitch, nullptr, a.offsets, scratch + 4 * panels_.offset(panel),
           out.data + (c_row * out.pitch + columns.begin) * out_size_, out.pitch, rows, steps_.count(), columns.size()},
          finish);
    }
  }

  // Places in a task's scratch memory, which starts with the panels.
  struct Places {
    int64_t sums;
    int64_t terms;
    int64_t rows;
    int64_t rest;
  };

  const Simd& simd_;
  bool transposed_;
  DType input_type_;
  int64_t out_size_;
  int64_t columns_;
  int64_t depth_;
  MatrixStack stack_;
  Steps steps_;
  IntegerPacker packer_;
  Panels panels_;
  ColumnTerms terms_;
  Converter convert_;
  int64_t zero_step_;
  bool needs_row_sums_;
  std::vector<int32_t> offsets_;
  Places at_{};
};

}  // namespace

bool can_multiply_integers(const Node& node) {
  if (!node.as<IntegerLayer>() || !layer_of<MatMul>(node)) return false;
  const Value x = node.input(kInput);
  return node.input(kInputZero).elements() == 1 || node.input(kInputZero).shape() == x.shape().with(x.rank() - 1, 1);
}

KernelPtr integer_product_kernel(const Target& target, const Node& node) {
  return can_multiply_integers(node) ? std::make_shared<IntegerProduct>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
