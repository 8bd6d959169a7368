// One step of a plan: compiled code, with its weights, for fixed shapes.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "core/interruption.h"
#include "core/team.h"
#include "graph/graph.h"

namespace dunnock {

struct Operand {
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }

  std::byte* data;
  // Elements from one run of the last axis to the next. It is that axis's size unless the kernel accepts any pitch.
  // Outside the host's memory, `data` is the handle of a buffer, and this is the offset in bytes.
  int64_t pitch;
};

class Binder;
class DeviceLane;
struct MemoryKind;

// Of one core of a small machine. They only weigh work against swapping and transfers.
constexpr double kFlopsPerSecond = 1e11;
constexpr double kBytesPerSecond = 1e10;

// Splits the time of a step between its phases, when it is profiled.
class PhaseClock {
 public:
  explicit PhaseClock(double* seconds) : seconds_(seconds) {}

  // Charges the time since the last call to `phase`.
  void charge(int phase) {
    const auto now = std::chrono::steady_clock::now();
    seconds_[phase] += std::chrono::duration<double>(now - last_).count();
    last_ = now;
    last_phase_ = phase;
  }
  // Charges a device's own figure to the first phase, in place of the time since the last call.
  void report(double seconds) {
    seconds_[0] += seconds;
    last_ = std::chrono::steady_clock::now();
  }
  void finish() { charge(last_phase_); }

 private:
  double* seconds_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  int last_phase_ = 0;
};

// What all steps of one run share.
struct RunContext {
  explicit RunContext(int threads) : team(threads) {}

  bool is_cancelled() const {
    return cancellations != nullptr && cancellations->load(std::memory_order_relaxed) != cancellations_at_start;
  }

  Team team;
  Interruption* interruption = Interruption::current();  // It holds wherever the run may be cancelled.
  const std::atomic<uint64_t>* cancellations = nullptr;
  uint64_t cancellations_at_start = 0;
  bool has_changed_inputs = false;
  DeviceLane* devices = nullptr;
  Binder* binder = nullptr;  // That of the innermost plan with ports.
};

struct KernelCall {
  const Operand* inputs;
  const Operand* outputs;
  std::byte* scratch;  // Aligned to a cache line, as is each task's own.
  std::byte* task_scratch;
  int64_t task_scratch_pitch;
  RunContext& context;
  PhaseClock* clock;  // Null unless profiling. For the calling thread alone.

  template <class T = std::byte>
  T* scratch_of(int task) const {
    return reinterpret_cast<T*>(task_scratch + task * task_scratch_pitch);
  }

  // See Team::run.
  template <class Work>
  void in_parallel(int tasks, const Work& work) const {
    context.team.run(tasks, work);
  }
};

// A part of a kernel that is timed by itself.
struct Phase {
  std::string name;
  double flops = 0;
  // These two default to those of the kernel's node.
  Origins origins = {};
  std::string result = {};
};

struct InputAccess {
  bool any_pitch = false;
  bool may_be_output = false;  // The first output may be given the same memory.
};

// Weights that a kernel holds itself.
struct HeldWeight {
  Digest identity;
  std::byte* data;
  int64_t bytes;
  int64_t working_bytes = 0;  // What preparing it takes besides.
  int64_t enlargement = 0;    // What a faster algorithm adds to its size.
};

// Several threads may run one kernel at once, each with its own operands and scratch.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // Allocates nothing.
  virtual void run(const KernelCall& call) const = 0;

  // The kernel for inputs and outputs in these kinds of memory, or null if it is this one.
  virtual std::shared_ptr<const Kernel> with_memory(const std::vector<MemoryKind>& /*kinds*/) const { return nullptr; }

  InputAccess access(size_t input) const { return input < inputs.size() ? inputs[input] : InputAccess(); }

  std::vector<Phase> phases;  // At least one.
  std::vector<InputAccess> inputs;
  bool output_any_pitch = false;
  bool skips_parts_in_place = false;  // For a concatenation: its inputs may be given their places in its output.
  int64_t scratch_bytes = 0;
  // A task's own scratch lies in one place for all steps, so it never moves between the caches of two cores.
  int64_t task_scratch_bytes = 0;
  int scratch_tasks = 0;
  std::vector<HeldWeight> weights;
  int64_t table_bytes = 0;  // Of weights that stay in the model's file.
};

using KernelPtr = std::shared_ptr<const Kernel>;

// A node that a backend has compiled already.
struct CompiledOp final : Op {
  CompiledOp(KernelPtr kernel, Types types, size_t changes = 0)
      : kernel(std::move(kernel)), types(std::move(types)), changes(changes) {}
  std::string_view name() const override { return kernel->phases[0].name; }
  std::string attributes() const override {
    const auto later = std::span(kernel->phases).subspan(1);
    return join(later, " ", [](const Phase& phase) { return "+ " + phase.name; });
  }
  Types infer(Inputs) const override { return types; }
  bool is_pure() const override { return false; }
  size_t changed_inputs() const override { return changes; }

  KernelPtr kernel;
  Types types;
  size_t changes;
};

}  // namespace dunnock
