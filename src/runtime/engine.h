// What stands behind a Session: it finds or makes the plans of a run, and takes the run through them.
#pragma once

#include <shared_mutex>
#include "runtime/plan_cache.h"
#include "runtime/state.h"
#include "runtime/team_trial.h"

namespace dunnock {

class Session::Engine {
 public:
  // An engine whose compiler will serve another is given the plans of that one.
  Engine(const Model& model, const SessionOptions& options, PlanCache* plans_in_use = nullptr);

  // With every shape known, faults show at once, and the first run is as fast as the rest.
  void plan_if_concrete();

  // Writes into `bound` if that is given, and returns new tensors otherwise. A run with `records` appends one for each
  // kernel, and leaves the state as it was.
  std::vector<Tensor> run(std::span<const Tensor> given, std::optional<std::span<const Tensor>> bound,
                          std::vector<KernelRecord>* records = nullptr, std::span<const BoundBuffer> buffers = {});
  void run_bound(std::span<const Binding> given, std::span<const Binding> wanted);
  const BackendList& backends() const { return compiler_->planner.backends(); }
  // These two read only the types of `given`.
  std::shared_ptr<const Stage> first_stage(std::span<const Tensor> given);
  PlanReport inspect(std::span<const Tensor> given);

  void set_adapter(const std::filesystem::path& path);

  const Model model;  // Without its adapter.
  const int threads;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  PlanCache plans;
  std::unique_ptr<State> state;
  std::atomic<uint64_t> cancellations = 0;

 private:
  // The memory of one run, kept for the next.
  struct Lane {
    bool has_keyed_types() const { return std::ranges::equal(keyed_types, arguments, {}, {}, &Tensor::type); }

    Workspace workspace;
    std::vector<Tensor> arguments;
    std::vector<Tensor> results;
    std::span<const BoundBuffer> buffers;
    Types keyed_types;  // Those of the last arguments, whose digest is `key`.
    Digest key;
    TeamTrial trial;             // For those types.
    std::vector<Tensor> padded;  // For a growing past: buffers for the arguments, the length and the results.
    std::weak_ptr<const Stage> padded_for;
    int64_t padded_length = 0;
  };

  std::shared_ptr<const Stage> stage_for(Digest key, std::span<const Tensor> arguments, const Progress& progress);
  std::unique_lock<std::mutex> list_arguments(std::span<const Tensor> given, std::vector<Tensor>& arguments);
  std::unique_lock<std::mutex> take_turn();
  void execute(const Stage& stage, Lane& lane, RunContext& context, std::vector<KernelRecord>* records);
  std::shared_ptr<const Stage> run_early_stages(Lane& lane, RunContext& context, std::vector<KernelRecord>* records);
  std::shared_ptr<const Stage> stage_for_capacity(const Growth& growth, std::span<const Tensor> arguments);
  void execute_padded(const std::shared_ptr<const Stage>& stage, const Growth& growth, Lane& lane, RunContext& context,
                      std::vector<KernelRecord>* records);
  Lane take_lane();
  // Null unless a run on these inputs is one call of one plan.
  std::shared_ptr<const Stage> only_stage(std::span<const Tensor> given);

  SessionOptions options_;
  std::shared_mutex adapting_;
  // It has the plans from before the last change of adapter, so that the new ones find the shared weights packed.
  std::unique_ptr<Engine> retired_;
  std::unique_ptr<Compiler> compiler_;
  std::mutex turns_;  // Under a budget.
  std::mutex lending_;
  std::vector<Lane> idle_lanes_;
};

}  // namespace dunnock
