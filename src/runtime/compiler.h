// Turns a model and its input types into plans.
#pragma once

#include <mutex>
#include <optional>

#include "runtime/growing_past.h"
#include "runtime/planner.h"
#include "runtime/stage_notes.h"

namespace dunnock {

struct Stage : StageNotes {
  Plan plan;
  MemoryReport memory;
  Types output_types;                     // For the whole batch, where the plan takes it in parts.
  std::vector<int> growing_outputs = {};  // In a plan for a range of lengths: the axis of each that grows, or -1.
};

// The stages of a run so far.
struct Progress {
  std::span<const Stage::Place> kept = {};
  std::span<const Tensor> answers = {};
};

class Compiler {
 public:
  // A run's arguments are the model's inputs in the order of `input_order`, and then its variables.
  // Its results are the tensors in `wanted`, and then the variables.
  // `drop_plans` is called when a new stage does not fit the memory budget beside the others.
  Compiler(Model model, std::vector<size_t> input_order, std::vector<std::string> wanted, const SessionOptions& options,
           std::function<void()> drop_plans);

  // `arguments` end with the outputs of the earlier stages; only their types are read.
  std::shared_ptr<const Stage> compile(std::span<const Tensor> arguments, const Progress& progress);
  // The first stage, with no weights. `graph` is left as it was planned.
  std::shared_ptr<const Stage> predict(Graph& graph, std::span<const Tensor> arguments);

  // Nothing unless the arguments hold a growing past.
  std::optional<Growth> growth_of(std::span<const Tensor> arguments);
  // One plan for all lengths up to the capacity, which takes the length as a last input. Null if the model cannot have
  // one.
  std::shared_ptr<const Stage> compile_for_capacity(std::span<const Tensor> arguments, const Growth& growth);

  const std::vector<TensorInfo>& declared() const { return declared_; }

  Planner planner;

 private:
  std::shared_ptr<const Stage> make_stage(std::span<const Tensor> arguments, const Progress& progress,
                                          Graph* predicted);
  // Nothing if the cache is not to hold this stage's graph.
  std::optional<Digest> key_of_graph(std::span<const Tensor> arguments, const Progress& progress);
  bool lower_stage(Graph& graph, std::span<const Tensor> arguments, const Progress& progress,
                   std::vector<Stage::Place>& kept) const;
  PlanRequest request_for(std::function<Holdings(Graph&, int64_t)> build) const;
  Holdings holdings_for(std::span<const Tensor> arguments, const Types& results) const;
  std::vector<Tensor> run_once(const std::vector<Tensor>& arguments);
  void add_outputs(Graph& graph, const Values& results, bool is_last) const;
  // Throws NeedsValue if there would be more than one stage. Returns what the lowering consulted.
  Values lower_whole(Graph& graph, std::span<const Tensor> arguments) const;
  Values add_arguments(Graph& graph, std::span<const Tensor> arguments) const;

  Model model_;
  std::vector<size_t> input_order_;
  std::vector<std::string> wanted_;
  bool optimize_;
  std::vector<std::string> skipped_passes_;
  bool counts_inputs_;
  std::function<void()> drop_plans_;
  std::recursive_mutex mutex_;
  std::vector<TensorInfo> declared_;  // In the order of the arguments.
  std::once_flag finding_pasts_;
  std::vector<int> pasts_;
  int cached_graphs_ = 0;
};

}  // namespace dunnock
