// A whole LSTM sequence, forwards or backwards. Each thread takes some samples through all the steps.
#include "ops/lstm.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/panels.h"

namespace dunnock::cpu {
namespace {

class SequenceKernel : public Kernel {
 public:
  SequenceKernel(const Target& target, const Node& node)
      : simd_(target.simd()),
        is_forward_(node.as<Lstm>()),
        steps_(node.input(0).dim(0)),
        batch_(node.input(0).dim(1)),
        units_(node.input(1).dim(1)),
        panels_(simd_, (is_forward_ ? 1 : 4) * units_, (is_forward_ ? 4 : 1) * units_) {
    const double flops = 8.0 * static_cast<double>(steps_ * batch_) * static_cast<double>(units_ * units_);
    tasks_ = target.tasks_for(target.arithmetic_cycles(flops), batch_);
    scratch_bytes = panels_.floats() * static_cast<int64_t>(sizeof(float));
    phases = {{std::string(node.op().name()), flops}};
  }

  void run(const KernelCall& call) const final {
    call.in_parallel(tasks_, [&](int task) {
      panels_.pack(simd_, call.inputs[1].as<float>(), units_, is_forward_, reinterpret_cast<float*>(call.scratch),
                   share_of(panels_.count(), task, tasks_));
    });
    call.in_parallel(tasks_, [&](int task) { run_samples(call, share_of(batch_, task, tasks_)); });
  }

 protected:
  virtual void run_samples(const KernelCall& call, Range samples) const = 0;

  // The row of the first sample at this step, in a tensor with `gates` times `units` columns.
  float* at(const Operand& x, int64_t step, Range samples, int64_t gates = 1) const {
    return x.as<float>() + (step * batch_ + samples.begin) * gates * units_;
  }

  // Odd steps take the panels in reverse, since the last of them are still in the cache.
  void multiply(const KernelCall& call, int64_t step, const float* a, int64_t rows, float* c,
                const float* addend) const {
    const int64_t pitch = (is_forward_ ? 4 : 1) * units_;
    for (int64_t i = 0; i < panels_.count(); ++i) {
      const int64_t panel = step % 2 == 0 ? i : panels_.count() - 1 - i;
      const Range columns = panels_.columns(panel);
      multiply_panel(simd_, {a, panels_.depth()}, reinterpret_cast<float*>(call.scratch) + panels_.offset(panel), rows,
                     panels_.depth(), columns.size(), c + columns.begin, pitch,
                     {nullptr, addend != nullptr ? addend + columns.begin : nullptr, pitch});
    }
  }

  const Simd& simd_;
  bool is_forward_;
  int64_t steps_;
  int64_t batch_;
  int64_t units_;

 private:
  Panels panels_;
  int tasks_;
};

class ForwardKernel final : public SequenceKernel {
 public:
  using SequenceKernel::SequenceKernel;

 private:
  void run_samples(const KernelCall& call, Range samples) const override {
    const float* hidden = at(call.inputs[Lstm::kHidden], 0, samples);
    const float* cell = at(call.inputs[Lstm::kCell], 0, samples);
    for (int64_t step = 0; step < steps_; ++step) {
      const LstmCellArgs args = {samples.size(),
                                 units_,
                                 at(call.outputs[2], step, samples, 4),
                                 cell,
                                 at(call.outputs[1], step, samples),
                                 at(call.outputs[0], step, samples)};
      multiply(call, step, hidden, samples.size(), args.gates, at(call.inputs[Lstm::kProjected], step, samples, 4));
      simd_.lstm_cell(args);
      hidden = args.hidden;
      cell = args.cell;
    }
  }
};

class BackwardKernel final : public SequenceKernel {
 public:
  BackwardKernel(const Target& target, const Node& node)
      : SequenceKernel(target, node), has_cell_gradient_(node.input(LstmGradient::kCellGradient)) {
    inputs = {{false, true}};
  }

 private:
  void run_samples(const KernelCall& call, Range samples) const override {
    using In = LstmGradient;
    const int64_t count = samples.size() * units_;
    float* dh = at(call.outputs[1], 0, samples);
    float* dc = at(call.outputs[2], 0, samples);
    std::fill_n(dh, count, 0);
    std::fill_n(dc, count, 0);
    for (int64_t step = steps_ - 1; step >= 0; --step) {
      if (has_cell_gradient_)
        simd_.map_function(MapOp::add)({{{dc}, {at(call.inputs[In::kCellGradient], step, samples)}}, dc, 0, 1, count});
      float* sums = at(call.outputs[0], step, samples, 4);
      simd_.lstm_cell_gradient(
          {samples.size(), units_, at(call.inputs[In::kGates], step, samples, 4),
           step > 0 ? at(call.inputs[In::kCells], step - 1, samples) : at(call.inputs[In::kFirstCell], 0, samples),
           at(call.inputs[In::kCells], step, samples), at(call.inputs[In::kHiddenGradient], step, samples), dh, dc,
           sums});
      multiply(call, step, sums, samples.size(), dh, nullptr);
    }
  }

  bool has_cell_gradient_;
};

}  // namespace

KernelPtr lstm_kernel(const Target& target, const Node& node) {
  if (node.as<Lstm>()) return std::make_shared<ForwardKernel>(target, node);
  return node.as<LstmGradient>() ? std::make_shared<BackwardKernel>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
