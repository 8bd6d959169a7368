// dunnock train
#include <atomic>
#include <csignal>

#include "commands.h"
#include "core/check.h"
#include "core/progress.h"
#include "core/write_file.h"
#include "curves.h"
#include "datasets.h"
#include "json.h"
#include "memory_report.h"
#include "output.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

// While it lives, Ctrl-C and SIGTERM ask the trainer to stop. A second signal ends the process.
class StopOnSignal {
 public:
  explicit StopOnSignal(Trainer& trainer) {
    trainer_ = &trainer;
    handle_with(on_signal);
  }
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal() { handle_with(SIG_DFL); }

  static bool has_come() { return has_come_; }

 private:
  static void handle_with(void (*handler)(int)) {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, handler);
  }

  static void on_signal(int /*number*/) {
    handle_with(SIG_DFL);
    has_come_ = true;
    trainer_->request_stop();
  }

  static inline Trainer* trainer_ = nullptr;
  static inline std::atomic<bool> has_come_ = false;
};

std::string describe(const Metrics& metrics) {
  return text("loss {:.4f}{}", metrics.loss,
              std::isnan(metrics.accuracy) ? "" : text(", accuracy {:.2f}%", 100 * metrics.accuracy));
}

Json json_of(const EpochRecord& r) {
  return {{"epoch", r.epoch},
          {"step", r.step},
          {"loss", r.training.loss},
          {"accuracy", r.training.accuracy},
          {"validation_loss", r.validation.loss},
          {"validation_accuracy", r.validation.accuracy},
          {"lr", r.lr},
          {"seconds", r.seconds}};
}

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
  explicit Job(const Arguments& arguments)
      : arguments_(arguments),
        recipe_(arguments.recipe),
        model_(recipe_.model()),
        data_(open_data(recipe_, model_.inputs())),
        trainer_(model_, trainer_options()),
        checkpoint_(recipe_.output / "checkpoint.safetensors") {}

  void run() {
    prepare_folder();
    std::cerr << printable(text("Training {} tensor(s) on {} samples, into {}", trainer_.trainable().size(),
                                data_.training.size, recipe_.output.string()))
              << '\n';
    announce("input columns, in order", data_.vocabulary.columns);
    announce("classes, from 0", data_.vocabulary.classes);
    fit();
    if (StopOnSignal::has_come()) fail("stopped after step {}; go on with --resume", trainer_.steps());
    write_history();
    const fs::path model = recipe_.output / "model.onnx";
    if (recipe_.keys.has_word("model")) trainer_.save_adapter(recipe_.output / "adapter.safetensors");
    trainer_.export_onnx(model);
    write_names("labels.txt", data_.vocabulary.classes);
    write_names("columns.txt", data_.vocabulary.columns);
    const Metrics last = data_.validation ? trainer_.evaluate(*data_.validation, recipe_.fit.batch_size) : Metrics();
    if (!arguments_.json)
      return print_line("Wrote {}{}", model.string(), data_.validation ? "; validation " + describe(last) : "");
    Json epochs = Json::array();
    for (const EpochRecord& record : trainer_.history()) epochs.push_back(json_of(record));
    print_json({{"model", model.string()},
                {"validation_loss", last.loss},
                {"validation_accuracy", last.accuracy},
                {"epochs", epochs}});
  }

  MemoryReport memory() {
    FitOptions options = recipe_.fit;
    if (data_.validation) options.validation = *data_.validation;
    return trainer_.memory(data_.training, options);
  }

 private:
  TrainerOptions trainer_options() const {
    TrainerOptions options = recipe_.trainer;
    if (arguments_.session.threads > 0) options.threads = arguments_.session.threads;
    if (arguments_.session.memory_budget) options.memory_budget = arguments_.session.memory_budget;
    if (!arguments_.session.swap_dir.empty()) options.swap_dir = arguments_.session.swap_dir;
    if (recipe_.fits_head_to_data) options.head = data_.vocabulary.class_count;
    require(!recipe_.fits_head_to_data || options.head > 0, "{}: the data has no classes to count",
            recipe_.keys.place("head"));
    return options;
  }

  void prepare_folder() {
    std::error_code error;
    fs::create_directories(recipe_.output, error);
    require(!error, "{}: cannot make the folder: {}", recipe_.output.string(), error.message());
    const bool has_checkpoint = fs::exists(checkpoint_);
    require(!has_checkpoint || arguments_.resume || arguments_.restart,
            "{} is there already; go on with --resume, or replace it with --restart", checkpoint_.string());
    if (has_checkpoint && arguments_.resume) trainer_.load(checkpoint_);
    // A run that was killed while it wrote leaves a draft.
    for (const fs::directory_entry& entry : fs::directory_iterator(recipe_.output)) {
      if (entry.path().string().starts_with(checkpoint_.string() + ".") && entry.path().extension() == ".tmp")
        fs::remove(entry, error);
    }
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
    options.on_epoch = [&](const EpochRecord& record) {
      bar.reset();
      write_history();
      std::cerr << text("Epoch {}: {}{}; {}\n", record.epoch, describe(record.training),
                        data_.validation ? "; validation " + describe(record.validation) : "",
                        format_seconds(record.seconds));
    };
    const StopOnSignal signals(trainer_);
    trainer_.fit(data_.training, options);
  }

  void write_names(const char* file, const std::vector<std::string>& names) const {
    if (!names.empty()) write_file(recipe_.output / file, {join(names, "\n"), "\n"});
  }

  void write_history() const {
    write_file(recipe_.output / "metrics.csv", {history_as_csv(trainer_.history())});
    write_file(recipe_.output / "curves.svg", {history_as_svg(trainer_.history())});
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
  Arguments own = arguments;
  own.recipe = arguments.model;
  const MemoryReport memory = with_context([&] { return own.recipe; }, [&] { return Job(own).memory(); });
  arguments.json ? print_json({{"memory", json_of_memory(memory)}}) : print_memory(memory);
}

void train(const Arguments& arguments) {
  with_context([&] { return arguments.recipe; }, [&] { Job(arguments).run(); });
}

}  // namespace dunnock::cli
