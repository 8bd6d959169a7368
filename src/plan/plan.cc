#include "plan/plan.h"

#include <optional>

#include "core/check.h"
#include "core/integer.h"
#include "core/memory.h"
#include "plan/paging.h"
#include "plan/partition.h"

namespace dunnock {
namespace {

void check_not_cancelled(const RunContext& context, bool polls = true) {
  if (context.is_cancelled()) throw Cancelled("the run was cancelled");
  if (polls && context.interruption != nullptr && context.cancellations != nullptr) context.interruption->poll();
}

}  // namespace

std::vector<KernelRecord> Plan::records() const {
  std::vector<KernelRecord> result;
  for (int i = 0; i < std::ssize(steps_); ++i) {
    const StepNotes& notes = notes_[i];
    for (const Phase& phase : steps_[i].kernel->phases) {
      const Origins& origins = phase.origins.empty() ? notes.origins : phase.origins;
      result.push_back({phase.name,
                        std::string(notes.backend),
                        {origins.begin(), origins.end()},
                        phase.result.empty() ? to_string(notes.result) : phase.result,
                        notes.fallback_reason,
                        i,
                        phase.flops,
                        0,
                        notes.bytes,
                        notes.live_bytes});
    }
  }
  if (!ports_.empty())
    result.push_back({.kernel = "bind", .backend = std::string(kCore), .step = static_cast<int>(steps_.size())});
  return result;
}

int64_t Plan::memory_bytes() const {
  return operands_offset_ + round_up(static_cast<int64_t>(slots_.size() * sizeof(Operand)), kCacheLine);
}

void Plan::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Workspace& workspace,
               RunContext& context, double* seconds, std::span<const BoundBuffer> bound) const {
  if (workspace.bytes_ < memory_bytes()) {
    workspace.memory_ = nullptr;
    workspace.bytes_ = 0;
    workspace.memory_ = allocate_resident(memory_bytes(), &context.team);
    workspace.bytes_ = memory_bytes();
  }
  std::vector<Operand>& arguments = workspace.arguments_;
  arguments.clear();
  for (const Tensor& tensor : inputs) arguments.push_back({tensor.data(), 0});
  for (const Tensor& tensor : outputs) arguments.push_back({tensor.data(), 0});
  context.devices = &workspace.devices_;
  run_in(workspace.memory_.get(), arguments.data(), arguments.data() + inputs.size(), context, seconds, bound);
}

void Plan::run_in(std::byte* memory, const Operand* inputs, const Operand* outputs, RunContext& context,
                  double* seconds, std::span<const BoundBuffer> bound) const {
  check_not_cancelled(context);
  auto* operands = reinterpret_cast<Operand*>(memory + operands_offset_);
  const Operand* bases[] = {nullptr, inputs, outputs, constant_operands_.data()};
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    std::byte* base = slot.base == Slot::Base::arena ? memory : bases[static_cast<int>(slot.base)][slot.index].data;
    operands[i] = {base + slot.offset, slot.pitch};
  }
  if (ports_.empty() && bound.empty()) return void(run_steps(memory, inputs, context, seconds));

  double binding[2] = {};
  PhaseClock clock(binding);
  Binder binder(ports_, operands, context);
  binder.bind(inputs, outputs, bound);
  clock.charge(0);
  seconds = run_steps(memory, inputs, context, seconds);
  clock.charge(1);
  binder.finish();
  clock.charge(0);
  if (seconds != nullptr) *seconds += binding[0];
}

double* Plan::run_steps(std::byte* memory, const Operand* inputs, RunContext& context, double* seconds) const {
  const auto* operands = reinterpret_cast<const Operand*>(memory + operands_offset_);
  std::optional<Pager> pager;
  if (paging_) {
    for (const std::shared_ptr<File>& file : paging_->files) file->check_owner();
    pager.emplace(*paging_, inputs);
  }
  size_t current = 0;
  const auto place = [&] { return text("node '{}'", join(notes_[current].origins, "', '")); };
  with_context(place, [&] {
    for (; current < steps_.size(); ++current) {
      check_not_cancelled(context, !steps_[current].is_brief || current % 64 == 63);
      if (pager && current > 0) pager->leave(current - 1);
      if (pager) pager->enter(current);
      if (current == first_change_)
        std::tie(context.cancellations, context.has_changed_inputs) = std::pair(nullptr, true);
      const Step& step = steps_[current];
      KernelCall call = {operands + step.first_input,
                         operands + step.first_output,
                         memory + step.scratch_offset,
                         memory + arena_bytes_,
                         task_scratch_pitch_,
                         context,
                         nullptr};
      if (seconds == nullptr) {
        step.kernel->run(call);
        continue;
      }
      PhaseClock clock(seconds);
      call.clock = &clock;
      step.kernel->run(call);
      clock.finish();
      seconds += step.kernel->phases.size();
    }
  });
  if (pager) pager->check();
  return seconds;
}

}  // namespace dunnock
