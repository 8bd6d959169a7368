// The loop over epochs. All of its state is in the trainer's progress, so a checkpoint can be written after any step.
#include <chrono>
#include <utility>

#include "train/batches.h"
#include "train/core.h"
#include "train/feature_cache.h"

namespace dunnock {

class Fit {
 public:
  // While it lives, the trainer's budget covers the batches that are read for it.
  class CountedData {
   public:
    CountedData(Trainer::Core& core, int64_t batches) : core_(core), before_(core.held_data()) {
      core.count_data(before_.first + batches, before_.second);
    }
    CountedData(const CountedData&) = delete;
    CountedData& operator=(const CountedData&) = delete;
    ~CountedData() { core_.count_data(before_.first, before_.second); }

   private:
    Trainer::Core& core_;
    std::pair<int64_t, int64_t> before_;  // A callback of a fit may evaluate.
  };

  // The one in hand. If another thread assembles the next, the heap keeps a third.
  static int64_t held_batches(const Data& data) {
    const auto* samples = std::get_if<Dataset>(&data);
    return samples != nullptr && samples->is_cheap ? 1 : 3;
  }

  Fit(Trainer::Core& core, const Data& data, const FitOptions& options)
      : core_(core),
        progress_(core.progress),
        options_(options),
        data_(data),
        validation_(options.validation),
        batches_(count_batches(data, options.batch_size)),
        stops_at_start_(core.stop_requests.load()) {
    require(options.epochs >= 0 && options.patience >= 0 && options.checkpoint_steps >= 0 && options.crop >= 0 &&
                options.crop < 1 << 16,
            "epochs, patience, checkpoint_steps and crop cannot be negative");
    require(options.monitor == "loss" || options.monitor == "accuracy", "monitor must be loss or accuracy, not '{}'",
            options.monitor);
    require(options.patience == 0 || validation_, "patience needs validation data");
    require(std::holds_alternative<Dataset>(data) || (!options.flip && options.crop == 0),
            "flip and crop need samples, and not ready batches");
    const std::filesystem::path folder =
        std::filesystem::absolute(options.checkpoint / ".").parent_path().parent_path();
    require(options.checkpoint.empty() || std::filesystem::is_directory(folder),
            "{}: the checkpoint's folder does not exist", options.checkpoint.string());
    core.base.source().check_target(options.checkpoint);
    start();
  }
  Fit(const Fit&) = delete;
  Fit& operator=(const Fit&) = delete;
  ~Fit() { core_.holds_features = false; }

  void run() {
    if (validation_) core_.keep_best_values();
    const CountedData counted(core_, held_batches());
    try {
      if (has_epochs_left()) cache_features();
      while (has_epochs_left()) run_epoch();
    } catch (const Cancelled&) {
      return save();
    }
    progress_.is_fit_open = false;
    if (!options_.keep_best || !validation_ || progress_.best_epoch == 0) return;
    core_.pause();
    for (const Parameter& parameter : core_.recipe.parameters)
      core_.state.copy(parameter.best.value_or(parameter.value), parameter.value);
  }

  static Tally evaluate(Trainer::Core& core, const Data& data, int64_t batch_size, bool on_features,
                        const std::function<void()>& between_batches) {
    Tally tally;
    BatchReader reader(data, {batch_size});
    while (const std::optional<Batch> batch = reader.next()) {
      between_batches();
      tally.add(core.evaluate(*batch, on_features, [&](int64_t sample) { return reader.place(sample); }));
    }
    require(tally.samples > 0, "the data to evaluate on has no batch; an iterator can be read only once");
    return tally;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int64_t kMaxFeatureBytes = int64_t{1} << 30;

  int64_t held_batches() const { return std::max(held_batches(data_), validation_ ? held_batches(*validation_) : 0); }

  void start() {
    const auto* samples = std::get_if<Dataset>(&data_);
    const std::string order =
        samples != nullptr ? text("{} samples in batches of {}", samples->size, options_.batch_size) : "ready batches";
    const bool resumes = options_.resume.value_or(progress_.is_fit_open) && !progress_.data_order.empty();
    require(!resumes || progress_.batches_done == 0 || progress_.data_order == order,
            "it stopped within an epoch of {}, and cannot go on with {}; for a new fit, turn resume off",
            progress_.data_order, order);
    require(!needs_length(core_.recipe.options.schedule) || batches_ > 0,
            "the schedule needs its number of steps, since the data does not tell its length");
    if (!resumes) {
      progress_.earlier_epochs += std::ssize(progress_.history);
      progress_.history.clear();
      progress_.best_epoch = 0;
      progress_.schedule_start = progress_.updates;
      clear_epoch();
    }
    progress_.schedule_steps = options_.epochs * batches_ / core_.recipe.options.accumulate +
                               (options_.epochs * batches_ < core_.recipe.options.accumulate ? 1 : 0);
    progress_.data_order = order;
    progress_.is_fit_open = true;
  }

  void clear_epoch() {
    progress_.batches_done = 0;
    progress_.tally = {};
    progress_.seconds = 0;
  }

  bool has_epochs_left() const {
    const int64_t done = std::ssize(progress_.history);
    return done < options_.epochs && (options_.patience == 0 || done - progress_.best_epoch < options_.patience);
  }

  void check_for_stop() const {
    if (core_.stop_requests.load() != stops_at_start_) throw Cancelled("the fit was stopped");
  }

  void cache_features() {
    if (!options_.cache_features || options_.epochs < 2 || options_.flip || options_.crop > 0) return;
    const std::vector<std::string> names = core_.tunable.frozen_features(core_.parameter_names());
    const Model model = core_.tunable.with_values(core_.frozen_changes);
    if (names.empty() || !core_.has_losses_on_outputs() || !model.source().initial_state().empty()) return;
    // Under a budget the features may take a quarter of what is spare, and the backbone half.
    const std::optional<int64_t> spare = core_.spare_memory();
    SessionOptions options = planning_options(core_.recipe.options);
    options.memory_budget = spare ? std::optional(*spare / 2) : std::nullopt;
    options.budget_covers_inputs = true;
    const Data given = data_;
    try {
      FeatureCache cache(model, names, options, spare ? *spare / 4 : kMaxFeatureBytes, [&] { check_for_stop(); });
      use(cache);
      core_.holds_features = has_features_;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {
      if (!spare) throw;
      // The steps say what is wrong, if that is more than a lack of room.
      std::tie(data_, validation_, has_features_, has_validation_features_) =
          std::tuple(given, options_.validation, false, false);
      core_.count_data(held_batches(), 0);
    }
  }

  void use(FeatureCache& cache) {
    const auto replace = [&](Data& data) {
      std::optional<Data> features = cache.of(data, options_.batch_size);
      if (features) data = std::move(*features);
      return features.has_value();
    };
    has_features_ = replace(data_);
    if (has_features_) core_.use_features(cache.features());
    has_validation_features_ = has_features_ && validation_ && replace(*validation_);
    core_.count_data(held_batches(), cache.bytes());
    // It throws if a step would not fit beside the features.
    if (has_features_ && core_.planner.budget())
      core_.memory(BatchReader(data_, {options_.batch_size}).next().value_or(Batch()), true);
  }

  void run_epoch() {
    const int64_t epoch = std::ssize(progress_.history) + 1;
    const Dealing dealing = {options_.batch_size, options_.shuffle, options_.flip, options_.crop,
                             Digest{}.then(progress_.seed, progress_.earlier_epochs + epoch)};
    auto last = Clock::now();
    const auto count_time = [&] {
      progress_.seconds += std::chrono::duration<double>(Clock::now() - std::exchange(last, Clock::now())).count();
    };
    BatchReader reader(data_, dealing, epoch, progress_.batches_done);
    while (const std::optional<Batch> batch = reader.next()) {
      check_for_stop();
      const double rate = core_.learning_rate();
      const Tally tally = core_.step(*batch, has_features_, [&](int64_t sample) { return reader.place(sample); });
      progress_.tally.add(tally);
      ++progress_.batches_done;
      count_time();
      if (options_.checkpoint_steps > 0 && progress_.steps % options_.checkpoint_steps == 0) save();
      if (options_.on_step)
        options_.on_step({epoch, progress_.steps, progress_.batches_done, batches_, tally.metrics().loss, rate});
    }
    require(progress_.batches_done > 0, "the data has no batch in epoch {}; an iterator can be read only once", epoch);
    const Tally checked = validation_ ? evaluate(core_, *validation_, options_.batch_size, has_validation_features_,
                                                 [&] { check_for_stop(); })
                                      : Tally();
    count_time();
    end_epoch({epoch, progress_.steps, progress_.tally.metrics(), checked.metrics(), core_.learning_rate(),
               progress_.seconds});
  }

  void end_epoch(const EpochRecord& record) {
    const auto score = [&](const EpochRecord& r) {
      return options_.monitor == "loss" ? -r.validation.loss : r.validation.accuracy;
    };
    require(!validation_ || options_.monitor == "loss" || !std::isnan(score(record)),
            "only a cross-entropy has an accuracy to monitor");
    if (std::isfinite(score(record)) &&
        (progress_.best_epoch == 0 || score(record) > score(progress_.history[progress_.best_epoch - 1]))) {
      progress_.best_epoch = record.epoch;
      core_.pause();
      for (const Parameter& parameter : core_.recipe.parameters)
        core_.state.copy(parameter.value, parameter.best.value_or(parameter.value));
    }
    progress_.history.push_back(record);
    progress_.is_fit_open = has_epochs_left();
    clear_epoch();
    save();
    if (options_.on_epoch) options_.on_epoch(record);
  }

  void save() {
    if (!options_.checkpoint.empty()) core_.save(options_.checkpoint);
  }

  Trainer::Core& core_;
  TrainingProgress& progress_;
  const FitOptions& options_;
  Data data_;
  std::optional<Data> validation_;
  int64_t batches_;
  uint64_t stops_at_start_;
  bool has_features_ = false;
  bool has_validation_features_ = false;
};

std::vector<EpochRecord> Trainer::fit(const Data& data, const FitOptions& options) {
  return core_->guarded([&] {
    Fit(*core_, data, options).run();
    return core_->progress.history;
  });
}

MemoryReport Trainer::memory(const Dataset& data, const FitOptions& options) {
  return core_->guarded([&] {
    count_batches(data, options.batch_size);
    Batch batch = data.sample(0);
    for (auto* tensors : {&batch.inputs, &batch.labels}) {
      for (Tensor& tensor : *tensors)
        tensor = {tensor.type().with_shape(Dims{std::min(options.batch_size, data.size)} + tensor.shape()), nullptr};
    }
    if (options.validation) core_->keep_best_values();
    const Fit::CountedData counted(*core_, Fit::held_batches(data));
    return core_->memory(batch);
  });
}

Metrics Trainer::evaluate(const Data& data, int64_t batch_size) {
  return core_->guarded([&] {
    const Fit::CountedData counted(*core_, Fit::held_batches(data));
    return Fit::evaluate(*core_, data, batch_size, false, [] {}).metrics();
  });
}

}  // namespace dunnock
