// What stands behind a Session: it finds or makes the plans of a run, and takes the run through them.
#pragma once

#include <shared_mutex>
#include "runtime/plan_cache.h"
#include "runtime/state.h"

namespace dunnock {

class Session::Engine {
 public:
  Engine(const Model& model, const SessionOptions& options);

  // Writes into `bound` if that is given, and returns new tensors otherwise. A run with `records` appends one for each
  // kernel, and leaves the state as it was.
  std::vector<Tensor> run(std::span<const Tensor> given, std::optional<std::span<const Tensor>> bound,
                          std::vector<KernelRecord>* records = nullptr);
  // Only the types of `given` are read. With a `graph`, the stage is made anew in it.
  std::shared_ptr<const Stage> first_stage(std::span<const Tensor> given, Graph* graph = nullptr);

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
    Workspace workspace;
    std::vector<Tensor> arguments;
    std::vector<Tensor> results;
    std::vector<Tensor> padded;  // For a growing past: buffers for the arguments, the length and the results.
  };

  std::shared_ptr<const Stage> stage_for(Digest key, std::span<const Tensor> arguments, const Progress& progress);
  std::unique_lock<std::mutex> list_arguments(std::span<const Tensor> given, std::vector<Tensor>& arguments);
  static void execute(const Plan& plan, Lane& lane, RunContext& context, std::vector<KernelRecord>* records);
  std::shared_ptr<const Stage> run_early_stages(Lane& lane, RunContext& context, std::vector<KernelRecord>* records);
  std::shared_ptr<const Stage> stage_for_capacity(const Growth& growth, std::span<const Tensor> arguments);
  static void execute_padded(const Stage& stage, const Growth& growth, Lane& lane, RunContext& context,
                             std::vector<KernelRecord>* records);
  Lane take_lane();

  SessionOptions options_;
  std::shared_mutex adapting_;
  // It has the plans from before the last change of adapter, so that the new ones find the shared weights packed.
  std::unique_ptr<Engine> retired_;
  std::unique_ptr<Compiler> compiler_;
  std::mutex lending_;
  std::vector<Lane> idle_lanes_;
};

}  // namespace dunnock
