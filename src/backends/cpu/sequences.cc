// A whole sequence of a GRU, or of an LSTM forwards or backwards. Each thread takes some samples through all the steps.
#include "ops/sequences.h"

#include <numeric>

#include "backends/cpu/kernels.h"
#include "backends/cpu/panels.h"
#include "eval/known.h"
#include "eval/parts.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

class SequenceKernel : public Kernel {
 public:
  SequenceKernel(Target& target, const Node& node)
      : simd_(target.simd()),
        is_forward_(!node.as<LstmGradient>()),
        steps_(node.input(0).dim(1)),
        batch_(node.input(0).dim(0)),
        units_(node.input(1).dim(1)),
        sums_(node.input(1).dim(0)),
        panels_(simd_, is_forward_ ? units_ : sums_, is_forward_ ? sums_ : units_) {
    const double flops = 2.0 * static_cast<double>(steps_ * batch_) * static_cast<double>(sums_ * units_);
    tasks_ = target.tasks_for(target.arithmetic_cycles(flops), batch_);
    if (is_forward_ && is_constant(node.input(1))) {
      const ConstantPtr source = constant_of(node.input(1));
      const auto fill = [source, &simd = simd_, panels = panels_](std::byte* to) {
        panels.pack(simd, floats_of(source->get()), panels.depth(), true, reinterpret_cast<float*>(to));
      };
      packed_ = target.prepare({source->identity().then("lstm", panels_.identity()), panels_.floats() * kFloatBytes,
                                fill, working_bytes(*source)});
      weights = target.take_weights();
    } else {
      scratch_bytes = panels_.floats() * kFloatBytes;
    }
    terms_.resize(panels_.depth());
    std::ranges::iota(terms_, 0);
    scratch_tasks = tasks_;
    task_scratch_bytes = ceil_div(batch_, tasks_) * sums_ * kFloatBytes;
    phases = {{std::string(node.op().name()), flops}};
  }

  void run(const KernelCall& call) const final {
    const auto pack = [&](int task) {
      panels_.pack(simd_, call.inputs[1].as<float>(), units_, is_forward_, reinterpret_cast<float*>(call.scratch),
                   share_of(panels_.count(), task, tasks_));
    };
    if (scratch_bytes > 0) call.in_parallel(tasks_, pack);
    call.in_parallel(
        tasks_, [&](int task) { run_samples(call, share_of(batch_, task, tasks_), call.scratch_of<float>(task)); });
  }

 protected:
  virtual void run_samples(const KernelCall& call, Range samples, float* scratch) const = 0;

  // In a tensor with `gates` times `units` columns.
  float* at(const Operand& x, int64_t sample, int64_t step, int64_t gates = 1) const {
    return x.as<float>() + (sample * steps_ + step) * gates * units_;
  }
  // In one with a row for each sample.
  float* state_of(const Operand& x, int64_t sample) const { return x.as<float>() + sample * units_; }

  // Odd steps take the panels in reverse, since the last of them are still in the cache.
  void multiply(const KernelCall& call, int64_t step, const float* a, int64_t a_pitch, int64_t rows, float* c) const {
    const float* packed = scratch_bytes > 0 ? reinterpret_cast<const float*>(call.scratch) : floats_of(packed_);
    // Deeper rows would be summed in parts, and so round otherwise than in a task with more samples.
    if (rows == 1 && panels_.depth() <= kMaxDepth)
      return multiply_row(simd_, {a, 0}, panels_, {0, panels_.count()}, packed, c);
    const int64_t direction = step % 2 == 0 ? 1 : -1;
    for (int64_t panel = direction > 0 ? 0 : panels_.count() - 1; panel >= 0 && panel < panels_.count();
         panel += direction) {
      const Range columns = panels_.columns(panel);
      const int64_t next = std::clamp<int64_t>(panel + direction, 0, panels_.count() - 1);
      simd_.gemm({a,
                  a_pitch,
                  nullptr,
                  terms_.data(),
                  packed + panels_.offset(panel),
                  c + columns.begin,
                  is_forward_ ? sums_ : units_,
                  rows,
                  panels_.depth(),
                  columns.size(),
                  {},
                  packed + panels_.offset(next),
                  panels_.depth() * panels_.width(next) * kFloatBytes});
    }
  }

  // Leaves the state's part of the gates in `sums`.
  void multiply_state(const KernelCall& call, int64_t step, Range samples, float* sums) const {
    multiply(call, step, hidden_before(call, samples.begin, step), (step > 0 ? steps_ : 1) * units_, samples.size(),
             sums);
  }
  const float* hidden_before(const KernelCall& call, int64_t sample, int64_t step) const {
    return step > 0 ? at(call.outputs[0], sample, step - 1) : state_of(call.inputs[SequenceInputs::kHidden], sample);
  }

  const Simd& simd_;
  bool is_forward_;
  int64_t steps_;
  int64_t batch_;
  int64_t units_;
  int64_t sums_;  // Of all gates.

 private:
  Panels panels_;
  Tensor packed_;  // If the weights are constant.
  std::vector<int32_t> terms_;
  int tasks_;
};

class GruKernel final : public SequenceKernel {
 public:
  using SequenceKernel::SequenceKernel;

 private:
  void run_samples(const KernelCall& call, Range samples, float* scratch) const override {
    for (int64_t step = 0; step < steps_; ++step) {
      multiply_state(call, step, samples, scratch);
      for (int64_t i = samples.begin; i < samples.end; ++i) {
        simd_.gru_cell({units_, at(call.inputs[Gru::kProjected], i, step, 3), scratch + (i - samples.begin) * sums_,
                        call.inputs[Gru::kBias].as<float>(), hidden_before(call, i, step),
                        at(call.outputs[0], i, step)});
      }
    }
  }
};

class LstmKernel final : public SequenceKernel {
 public:
  LstmKernel(Target& target, const Node& node)
      : SequenceKernel(target, node), cell_limit_(node.as<Lstm>()->cell_limit) {}

 private:
  void run_samples(const KernelCall& call, Range samples, float* scratch) const override {
    for (int64_t step = 0; step < steps_; ++step) {
      multiply_state(call, step, samples, scratch);
      for (int64_t i = samples.begin; i < samples.end; ++i) {
        simd_.lstm_cell({units_, at(call.inputs[Lstm::kProjected], i, step, 4), scratch + (i - samples.begin) * sums_,
                         at(call.outputs[2], i, step, 4),
                         step > 0 ? at(call.outputs[1], i, step - 1) : state_of(call.inputs[Lstm::kCell], i),
                         at(call.outputs[1], i, step), at(call.outputs[0], i, step), cell_limit_});
      }
    }
  }

  float cell_limit_;
};

class LstmGradientKernel final : public SequenceKernel {
 public:
  LstmGradientKernel(Target& target, const Node& node)
      : SequenceKernel(target, node),
        has_cell_gradient_(node.input(LstmGradient::kCellGradient)),
        needs_first_hidden_(!node.uses(1).empty()) {
    inputs = {{false, true}};
  }

 private:
  void run_samples(const KernelCall& call, Range samples, float* /*scratch*/) const override {
    using In = LstmGradient;
    for (const int output : {1, 2})
      std::fill_n(state_of(call.outputs[output], samples.begin), samples.size() * units_, 0);
    for (int64_t step = steps_ - 1; step >= 0; --step) {
      for (int64_t i = samples.begin; i < samples.end; ++i) {
        float* dc = state_of(call.outputs[2], i);
        if (has_cell_gradient_)
          simd_.map_function(MapOp::add)({{{dc}, {at(call.inputs[In::kCellGradient], i, step)}}, dc, 0, 1, units_});
        simd_.lstm_cell_gradient(
            {units_, at(call.inputs[In::kGates], i, step, 4),
             step > 0 ? at(call.inputs[In::kCells], i, step - 1) : state_of(call.inputs[In::kFirstCell], i),
             at(call.inputs[In::kCells], i, step), at(call.inputs[In::kHiddenGradient], i, step),
             state_of(call.outputs[1], i), dc, at(call.outputs[0], i, step, 4)});
      }
      if (step == 0 && !needs_first_hidden_) break;
      multiply(call, step, at(call.outputs[0], samples.begin, step, 4), steps_ * 4 * units_, samples.size(),
               state_of(call.outputs[1], samples.begin));
    }
  }

  bool has_cell_gradient_;
  bool needs_first_hidden_;
};

}  // namespace

bool has_sequence_kernel(const Node& composite) {
  return (composite.as<Gru>() || composite.as<Lstm>() || composite.as<LstmGradient>()) &&
         composite.input(0).dtype() == DType::f32;
}

KernelPtr sequence_kernel(Target& target, const Node& node) {
  if (!has_sequence_kernel(node)) return nullptr;
  if (node.as<Gru>()) return std::make_shared<GruKernel>(target, node);
  if (node.as<Lstm>()) return std::make_shared<LstmKernel>(target, node);
  return std::make_shared<LstmGradientKernel>(target, node);
}

}  // namespace dunnock::cpu
