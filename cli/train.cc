// dunnock train
#include "core/check.h"
#include "core/progress.h"
#include "core/write_file.h"
#include "datasets.h"
#include "formats/model_source.h"
#include "language_job.h"
#include "memory_report.h"
#include "output.h"
#include "profile_report.h"
#include "runtime/backend_list.h"
#include "train/batches.h"
#include "training_run.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

// A misspelt class or a stray column shows here.
void announce(std::string_view what, const std::vector<std::string>& names) {
  constexpr size_t kShown = 20;
  if (names.empty()) return;
  const std::string shown = join(std::span(names).first(std::min(names.size(), kShown)), "', '");
  std::cerr << printable(text("{} {}: '{}'{}", names.size(), what, shown, names.size() > kShown ? ", ..." : ""))
            << '\n';
}

class Job {
 public:
  Job(const Arguments& arguments, Recipe recipe)
      : arguments_(arguments),
        recipe_(std::move(recipe)),
        model_(recipe_.model()),
        data_(open_data(recipe_, model_.inputs())),
        trainer_(model_, trainer_options()),
        checkpoint_(recipe_.output / "checkpoint.safetensors") {}

  void run() {
    const fs::path model = recipe_.output / "model.onnx";
    with_context([&] { return recipe_.keys.place("output"); }, [&] { model_.source().check_target(model); });
    if (prepare_folder(checkpoint_, arguments_)) trainer_.load(checkpoint_);
    std::cerr << printable(text("Training {} tensor(s) on {} samples, into {}", trainer_.trainable().size(),
                                data_.training.size, recipe_.output.string()))
              << '\n';
    announce("input columns, in order", data_.vocabulary.columns);
    announce("classes, from 0", data_.vocabulary.classes);
    fit();
    if (StopOnSignal::has_come()) fail("stopped after step {}; go on with --resume", trainer_.steps());
    write_history(recipe_.output, trainer_.history());
    if (recipe_.keys.has_word("model")) trainer_.save_adapter(recipe_.output / "adapter.safetensors");
    trainer_.export_onnx(model);
    write_names("labels.txt", data_.vocabulary.classes);
    write_names("columns.txt", data_.vocabulary.columns);
    const Metrics last = data_.validation ? trainer_.evaluate(*data_.validation, recipe_.fit.batch_size) : Metrics();
    if (!arguments_.json)
      return print_line("Wrote {}{}", model.string(), data_.validation ? "; validation " + describe(last) : "");
    print_json({{"model", model.string()},
                {"validation_loss", last.loss},
                {"validation_accuracy", last.accuracy},
                {"epochs", json_of_history(trainer_.history())}});
  }

  MemoryReport memory() {
    FitOptions options = recipe_.fit;
    if (data_.validation) options.validation = *data_.validation;
    return trainer_.memory(data_.training, options);
  }

  std::vector<KernelRecord> profile(int repeats) {
    const Data data = data_.training;
    const Batch batch = BatchReader(data, {recipe_.fit.batch_size}).next().value_or(Batch());
    trainer_.step(batch);
    return trainer_.profile(batch, repeats);
  }

 private:
  TrainerOptions trainer_options() const {
    TrainerOptions options = overridden(recipe_.trainer, arguments_);
    if (recipe_.fits_head_to_data) options.head = data_.vocabulary.class_count;
    require(!recipe_.fits_head_to_data || options.head > 0, "{}: the data has no classes to count",
            recipe_.keys.place("head"));
    return options;
  }

  void fit() {
    std::optional<ProgressBar> bar;
    FitOptions options = recipe_.fit;
    options.checkpoint = checkpoint_;
    options.resume = arguments_.resume;
    if (data_.validation) options.validation = *data_.validation;
    options.on_step = [&](const StepRecord& record) {
      if (StopOnSignal::has_come()) trainer_.request_stop();
      if (!bar) bar.emplace();
      if (bar->is_terminal())
        bar->show(text("Epoch {} of {}", record.epoch, options.epochs), record.batch, record.batches);
    };
    options.on_epoch = [&](const EpochRecord&) {
      bar.reset();
      report_epoch(recipe_.output, trainer_.history());
    };
    const StopOnSignal signals(&trainer_);
    trainer_.fit(data_.training, options);
  }

  void write_names(const char* file, const std::vector<std::string>& names) const {
    if (names.empty()) return void(fs::remove(recipe_.output / file));  // That of an earlier run.
    write_file(recipe_.output / file, {join(names, "\n"), "\n"});
  }

  const Arguments& arguments_;
  Recipe recipe_;
  Model model_;
  RecipeData data_;
  Trainer trainer_;
  fs::path checkpoint_;
};

}  // namespace

void inspect_recipe(const Arguments& arguments) {
  if (!arguments.dot.empty()) throw UsageError("--dot takes a model, and not a recipe");
  const auto predict = [&] {
    const Recipe recipe(arguments.model);
    return recipe.is_for_language ? language_job_memory(arguments, recipe) : Job(arguments, recipe).memory();
  };
  const MemoryReport memory = with_context([&] { return arguments.model; }, predict);
  arguments.json ? print_json({{"memory", json_of_memory(memory)}}) : print_memory(memory);
}

Profile profile_recipe(const Arguments& arguments) {
  const auto measure = [&]() -> Profile {
    const Recipe recipe(arguments.model);
    const int repeats = arguments.runs > 0 ? arguments.runs : 5;
    return {arguments.model, thread_count(overridden(recipe.trainer, arguments).threads),
            recipe.is_for_language ? profile_language_job(arguments, recipe, repeats)
                                   : Job(arguments, recipe).profile(repeats)};
  };
  return with_context([&] { return arguments.model; }, measure);
}

void train(const Arguments& arguments) {
  const auto run = [&] {
    const Recipe recipe(arguments.recipe);
    recipe.is_for_language ? run_language_job(arguments, recipe) : Job(arguments, recipe).run();
  };
  with_context([&] { return arguments.recipe; }, run);
}

}  // namespace dunnock::cli
