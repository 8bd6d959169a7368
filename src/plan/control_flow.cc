#include "plan/control_flow.h"

#include <cstring>

#include "core/integer.h"
#include "core/memory.h"
#include "ops/control_flow.h"

namespace dunnock {
namespace {

bool is_true(const Operand& condition) {
  return *condition.data != std::byte{0};
}

class IfKernel final : public Kernel {
 public:
  IfKernel(const If& op, const BodyPlanner& plan_body)
      : plans_{plan_body(*op.branches[0]), plan_body(*op.branches[1])},
        first_inputs_{1, 1 + op.branches[0]->inputs().size()} {
    scratch_bytes = std::max(plans_[0]->memory_bytes(), plans_[1]->memory_bytes());
    for (const auto& plan : plans_) weights.append_range(plan->weights());
    phases = {{"if"}};
  }

  void run(const KernelCall& call) const override {
    const int branch = is_true(call.inputs[0]) ? 0 : 1;
    plans_[branch]->run_in(call.scratch, call.inputs + first_inputs_[branch], call.outputs, call.context);
  }

 private:
  std::array<std::shared_ptr<const Plan>, 2> plans_;
  std::array<size_t, 2> first_inputs_;
};

// Each carried value alternates between its output and a place in the scratch memory.
class LoopKernel final : public Kernel {
 public:
  LoopKernel(const Loop& op, const BodyPlanner& plan_body)
      : plan_(plan_body(*op.body)), limit_(op.limit), carried_(op.carried), input_count_(op.body->inputs().size()) {
    scratch_bytes = plan_->memory_bytes();
    for (const TensorType& type : plan_->output_types()) {
      bytes_.push_back(type.bytes());
      spares_.push_back(scratch_bytes);
      if (spares_.size() <= carried_ + 1) scratch_bytes += round_up(type.bytes(), kCacheLine);
    }
    operands_ = scratch_bytes;
    scratch_bytes += static_cast<int64_t>((input_count_ + bytes_.size()) * sizeof(Operand));
    weights = plan_->weights();
    phases = {{"loop"}};
    for (const KernelRecord& record : plan_->records())
      phases[0].flops += limit_ < INT32_MAX ? record.flops * static_cast<double>(limit_) : 0;
  }

  // Body output i, past the condition, is the node's output i - 1.
  void run(const KernelCall& call) const override {
    auto* in = reinterpret_cast<Operand*>(call.scratch + operands_);
    Operand* out = in + input_count_;
    std::copy_n(call.inputs, input_count_, in);
    int64_t& index = *call.outputs[bytes_.size() - 1].as<int64_t>();
    in[0] = call.outputs[bytes_.size() - 1];
    out[0].data = call.scratch + spares_[0];
    for (index = 0; index < limit_ && is_true(index == 0 ? call.inputs[0] : out[0]); ++index) {
      for (size_t i = 1; i < bytes_.size(); ++i) {
        std::byte* own = call.outputs[i - 1].data;
        out[i].data = i > carried_ ? own + index * bytes_[i] : index % 2 == 0 ? own : call.scratch + spares_[i];
      }
      plan_->run_in(call.scratch, in, out, call.context);
      std::copy_n(out + 1, carried_, in + 1);
    }
    for (size_t i = 1; i <= carried_; ++i) {
      if (in[i].data != call.outputs[i - 1].data && bytes_[i] > 0)
        std::memcpy(call.outputs[i - 1].data, in[i].data, bytes_[i]);
    }
  }

 private:
  std::shared_ptr<const Plan> plan_;
  int64_t limit_;
  size_t carried_;
  size_t input_count_;
  std::vector<int64_t> bytes_;   // Of each output of the body.
  std::vector<int64_t> spares_;  // These and the next are offsets into the scratch memory.
  int64_t operands_;
};

}  // namespace

KernelPtr control_flow_kernel(const Node& node, const BodyPlanner& plan_body) {
  if (const auto* op = node.as<If>()) return std::make_shared<IfKernel>(*op, plan_body);
  const auto* op = node.as<Loop>();
  return op != nullptr ? std::make_shared<LoopKernel>(*op, plan_body) : nullptr;
}

}  // namespace dunnock
