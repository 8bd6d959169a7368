// What stands behind a Trainer.
#pragma once

#include <list>
#include <mutex>

#include "core/check.h"
#include "formats/model_source.h"
#include "runtime/adapter.h"
#include "train/state_memory.h"
#include "train/step_plan.h"

namespace dunnock {

SessionOptions planning_options(const TrainerOptions& options);

// Sums over batches, each weighted by its samples.
struct Tally {
  void add(const Tally& other);
  Metrics metrics() const;

  double samples = 0;
  double loss = 0;
  double correct = 0;
  double counted = 0;
};

// All that a checkpoint holds besides tensors.
struct TrainingProgress {
  int64_t steps = 0;
  int64_t updates = 0;  // Those that changed the weights.
  int64_t accumulated = 0;
  uint64_t seed = 0;
  double loss_scale = 1;
  int64_t calm_updates = 0;  // Since the loss scale last changed.
  // For a schedule whose length fit() counted.
  int64_t schedule_start = 0;
  int64_t schedule_steps = 0;

  // Of the last fit.
  int64_t earlier_epochs = 0;  // Those of the fits before it, which shuffling counts too.
  bool is_fit_open = false;
  int64_t batches_done = 0;  // In the epoch that is under way, as are the next two.
  Tally tally;
  double seconds = 0;
  std::string data_order;  // What the batches follow from.
  std::vector<EpochRecord> history;
  int64_t best_epoch = 0;
};

// Names a sample of a batch, for messages.
using SamplePlace = std::function<std::string(int64_t)>;

class Trainer::Core {
 public:
  Core(const Model& model, const TrainerOptions& options);

  // Puts the model's name in front of any error, and waits for other callers.
  template <class Work>
  auto guarded(Work work) {
    const std::lock_guard lock(mutex_);
    const std::optional<TemporaryMemory> apart =
        planner.budget() ? std::make_optional<TemporaryMemory>() : std::nullopt;
    return with_context([&] { return base.source().label; }, work);
  }

  // With `on_features`, the batch's inputs are those that use_features() named.
  Tally step(const Batch& batch, bool on_features = false, const SamplePlace& place = nullptr,
             std::vector<KernelRecord>* records = nullptr);
  Tally evaluate(const Batch& batch, bool on_features = false, const SamplePlace& place = nullptr);
  std::vector<Tensor> predict(const std::vector<Tensor>& inputs);
  NamedTensors gradients(const Batch& batch, std::vector<std::string> names);
  MemoryReport memory(const Batch& batch, bool on_features = false);
  // What a fit holds: so many batches at once, and other data.
  void count_data(int64_t batches, int64_t bytes);
  std::pair<int64_t, int64_t> held_data() const { return {held_batches_, held_data_}; }
  // All that a job beside this one may take of the budget, while there is no plan.
  std::optional<int64_t> spare_memory();
  // Gives each parameter a `best`.
  void keep_best_values();
  // Leaves memory for reading and writing weights, and throws if they are not whole.
  void pause();
  void use_features(const std::vector<TensorInfo>& features);
  double learning_rate() const;

  // False if a loss is taken of an inner tensor.
  bool has_losses_on_outputs() const;
  std::vector<std::string> parameter_names() const;
  // The parameters, and the frozen weights that were set.
  TunedWeights tuned() const;
  // With `are_all`, a frozen weight that is not given goes back to the model's.
  void set_weights(const TunedWeights& given, bool are_all = false);
  void save(const std::filesystem::path& path);
  void load(const std::filesystem::path& path, bool weights_only);
  const std::string& hash();

  const Model base;
  Planner planner;
  const Adaptation adaptation;
  Tunable tunable;
  StepRecipe recipe;
  StateMemory state;
  WeightValues frozen_changes;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  TrainingProgress progress;
  bool holds_features = false;  // A fit has results of the frozen weights.
  std::atomic<uint64_t> stop_requests = 0;

 private:
  void adopt(const Tunable& model);
  void open_batch();
  void check_inputs(const std::vector<Tensor>& given) const;
  void drop_plans();
  PlanRequest request_for(Purpose purpose, const Batch& batch, bool on_features, const std::vector<std::string>& names,
                          StepBinding& binding);
  bool can_split(Purpose purpose, const Batch& batch, bool on_features) const;
  Batch part_of(const Batch& batch, int64_t part, int64_t parts) const;
  StepPlan& plan_for(Purpose purpose, const Batch& batch, bool on_features, const std::vector<std::string>& names = {});
  void check_labels(const StepPlan& plan, const Batch& batch, const SamplePlace& place) const;
  Tally run(StepPlan& plan, Purpose purpose, const Batch& batch, double* seconds = nullptr);
  void set_shares(const StepPlan& plan, const Batch& batch, const Batch& part);
  void set_controls(int64_t part, bool is_last);
  void count_step(double norm);

  std::recursive_mutex mutex_;
  std::optional<Model> models_[2];  // With parameters as inputs: the whole, and the part after the features.
  std::string batch_problem_;       // Why the batch size is fixed, if it is.
  std::string hash_;
  std::list<std::pair<Digest, StepPlan>> plans_;  // The most recently used comes first.
  int64_t held_batches_ = 0;
  int64_t held_data_ = 0;
  bool is_torn_ = false;  // An update failed halfway.
};

}  // namespace dunnock
