// The loop over epochs. All of its state is in the trainer's progress, so a checkpoint can be written after any step.
#include <chrono>
#include <utility>

#include "core/integer.h"
#include "train/batches.h"
#include "train/core.h"
#include "train/feature_cache.h"

namespace dunnock {

class Fit {
 public:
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
    start();
  }

  void run() {
    try {
      if (has_epochs_left()) cache_features();
      while (has_epochs_left()) run_epoch();
    } catch (const Cancelled&) {
      return save();
    }
    progress_.is_fit_open = false;
    for (size_t i = 0; options_.keep_best && progress_.best_epoch > 0 && i < core_.best_values.size(); ++i)
      std::ranges::copy(core_.best_values[i].bytes(), core_.recipe.parameters[i].value.data());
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

  void start() {
    const auto* samples = std::get_if<Dataset>(&data_);
    const std::string order =
        samples != nullptr ? text("{} samples in batches of {}", samples->size, options_.batch_size) : "ready batches";
    const bool resumes = options_.resume.value_or(progress_.is_fit_open) && !progress_.data_order.empty();
    require(!resumes || progress_.batches_done == 0 || progress_.data_order == order,
            "it stopped within an epoch of {}, and cannot go on with {}", progress_.data_order, order);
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
    const TrainerOptions& settings = core_.recipe.options;
    const auto is_output = [&](const Loss& loss) {
      return std::ranges::count(core_.outputs, loss.output, &TensorInfo::name) > 0;
    };
    const Model model = core_.tunable.with_values(core_.frozen_changes);
    if (names.empty() || !std::ranges::all_of(settings.losses, is_output) || !model.source().initial_state().empty())
      return;
    FeatureCache cache(model, names,
                       {.threads = core_.threads, .backends = settings.backends, .precision = settings.precision},
                       [&] { check_for_stop(); });
    const auto replace = [&](Data& data) {
      std::optional<Data> features = cache.of(data, options_.batch_size);
      if (features) data = std::move(*features);
      return features.has_value();
    };
    has_features_ = replace(data_);
    if (has_features_) core_.use_features(cache.features());
    has_validation_features_ = has_features_ && validation_ && replace(*validation_);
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
      core_.best_values.clear();
      for (const Parameter& parameter : core_.recipe.parameters)
        core_.best_values.push_back(Tensor::copy_of(parameter.value.type(), parameter.value.bytes()));
    }
    progress_.history.push_back(record);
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

Metrics Trainer::evaluate(const Data& data, int64_t batch_size) {
  return core_->guarded([&] { return Fit::evaluate(*core_, data, batch_size, false, [] {}).metrics(); });
}

}  // namespace dunnock
