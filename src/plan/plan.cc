#include "plan/plan.h"

#include "core/check.h"
#include "core/memory.h"

namespace dunnock {

std::vector<KernelRecord> Plan::records() const {
  std::vector<KernelRecord> result;
  for (int i = 0; i < std::ssize(steps_); ++i) {
    const StepNotes& notes = notes_[i];
    for (const Phase& phase : steps_[i].kernel->phases) {
      const std::vector<std::string_view>& origins = phase.origins.empty() ? notes.origins : phase.origins;
      result.push_back({phase.name,
                        std::string(notes.backend),
                        {origins.begin(), origins.end()},
                        phase.result.empty() ? to_string(notes.result) : phase.result,
                        notes.fallback_reason,
                        i,
                        phase.flops});
    }
  }
  return result;
}

void Plan::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Workspace& workspace, Team& team,
               double* seconds) const {
  if (workspace.arena_bytes_ < arena_bytes_) {
    workspace = {};
    workspace.arena_ = allocate_resident(arena_bytes_);
    workspace.arena_bytes_ = arena_bytes_;
  }
  std::byte* arena = workspace.arena_.get();
  workspace.operands_.resize(std::max(workspace.operands_.size(), slots_.size()));
  Operand* operands = workspace.operands_.data();
  const Tensor* tensors[] = {nullptr, inputs.data(), outputs.data(), constants_.data()};
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    std::byte* base = slot.base == Slot::Base::arena ? arena : tensors[static_cast<int>(slot.base)][slot.index].data();
    operands[i] = {base + slot.offset, slot.pitch};
  }

  size_t current = 0;
  const auto place = [&] { return text("node '{}'", join(notes_[current].origins, "', '")); };
  with_context(place, [&] {
    for (; current < steps_.size(); ++current) {
      const Step& step = steps_[current];
      KernelCall call = {operands + step.first_input, operands + step.first_output, arena + step.scratch_offset, team,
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
}

}  // namespace dunnock
