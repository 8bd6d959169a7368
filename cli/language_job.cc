#include "language_job.h"

#include <chrono>
#include <utility>

#include "core/check.h"
#include "core/integer.h"
#include "core/progress.h"
#include "output.h"
#include "text_data.h"
#include "train/batches.h"
#include "train/optimizer.h"
#include "train/trainer_settings.h"
#include "training_run.h"

namespace dunnock::cli {
namespace {

constexpr int64_t kUsualLength = 256;
constexpr int64_t kUsualBatch = 4;

class LanguageJob {
 public:
  LanguageJob(const Arguments& arguments, const Recipe& recipe)
      : arguments_(arguments),
        recipe_(recipe),
        batch_size_(recipe.keys.integer("batch_size", kUsualBatch, 1)),
        checkpoint_(recipe.output / "checkpoint.safetensors"),
        trainer_(open()) {}

  MemoryReport memory() { return trainer_.memory(longest()); }
  std::vector<KernelRecord> profile(int repeats) { return trainer_.profile(longest(), repeats); }

  void run() {
    require(longest() <= trainer_.context(), "{}: the model's context has only {} tokens",
            recipe_.keys.table("data").place("length"), trainer_.context());
    if (prepare_folder(checkpoint_, arguments_)) resume(trainer_.load(checkpoint_));
    std::cerr << printable(text("Training LoRA for {} layers on {} examples, into {}", trainer_.targets().size(),
                                training_.size(), recipe_.output.string()))
              << '\n';
    const StopOnSignal signals;
    while (std::ssize(history_) < recipe_.fit.epochs) run_epoch();
    trainer_.save_adapter(recipe_.output);
    write_history(recipe_.output, history_);
    if (!arguments_.json) return print_line("Wrote the adapter {}", recipe_.output.string());
    print_json({{"adapter", recipe_.output.string()},
                {"validation_loss", history_.back().validation.loss},
                {"epochs", json_of_history(history_)}});
  }

 private:
  int64_t batches() const { return ceil_div(std::ssize(training_), batch_size_); }

  int64_t longest() const {
    size_t most = 0;
    for (const auto* examples : {&training_, &validation_}) {
      for (const Example& example : *examples) most = std::max(most, example.ids.size());
    }
    return static_cast<int64_t>(most);
  }

  // The data comes first, since a schedule may need its size.
  LoraTrainer open() {
    const std::filesystem::path model = recipe_.resolve(recipe_.keys.word("model"));
    read_data(Tokenizer(model));
    TrainerOptions o = overridden(recipe_.trainer, arguments_);
    if (needs_length(o.schedule)) o.schedule.steps = batches() * std::min(recipe_.fit.epochs, INT64_MAX / batches());
    return LoraTrainer(model, for_lora(o, recipe_.keys));
  }

  void read_data(const Tokenizer& tokenizer) {
    const Settings data = recipe_.keys.table("data");
    const Settings validation = recipe_.keys.table("validation");
    data.allow("text length shuffle");
    validation.allow("text");
    const int64_t length = std::min<int64_t>(data.integer("length", kUsualLength, 2), INT32_MAX);
    training_ = read_examples(recipe_.resolve(data.word("text")), tokenizer, length);
    if (recipe_.keys.has("validation"))
      validation_ = read_examples(recipe_.resolve(validation.word("text")), tokenizer, length);
    Digest order = Digest{}.then(batch_size_, recipe_.fit.shuffle, recipe_.trainer.seed);
    // Not the ids, since a chat's template may write today's date.
    order = order.then(read_text(recipe_.resolve(data.word("text"))), length, training_.size());
    data_order_ = text("{:016x}", order.low);
  }

  void save() const {
    trainer_.save(checkpoint_, Json{{"data_order", data_order_},
                                    {"loss_sum", loss_sum_},
                                    {"seconds", seconds_},
                                    {"epochs", json_of_history(history_)}}
                                   .dump());
  }

  void resume(const std::string& note) {
    const Settings saved = with_context([&] { return text("{}: no recipe wrote it", checkpoint_.string()); },
                                        [&] { return Settings::parse(note); });
    require(saved.word("data_order") == data_order_,
            "the data, batch size or seed differ from those of {}; start afresh with --restart", checkpoint_.string());
    loss_sum_ = saved.real("loss_sum");
    seconds_ = saved.real("seconds");
    for (const Settings& epoch : saved.tables("epochs"))
      history_.push_back({epoch.integer("epoch"),
                          epoch.integer("step"),
                          {epoch.real("loss", NAN)},
                          {epoch.real("validation_loss", NAN)},
                          epoch.real("lr"),
                          epoch.real("seconds")});
    require(trainer_.steps() / batches() == std::ssize(history_), "{}: its progress is damaged", checkpoint_.string());
  }

  void run_epoch() {
    const int64_t epoch = std::ssize(history_) + 1;
    const std::vector<int64_t> order = deal(std::ssize(training_), {batch_size_, recipe_.fit.shuffle, false, 0,
                                                                    Digest{}.then(recipe_.trainer.seed, epoch)});
    std::optional<ProgressBar> bar(std::in_place);
    double rate = 0;
    for (int64_t number = trainer_.steps() % batches(); number < batches(); ++number) {
      const int64_t every = recipe_.fit.checkpoint_steps;
      if (StopOnSignal::has_come() || (every > 0 && number > 0 && trainer_.steps() % every == 0)) save();
      require(!StopOnSignal::has_come(), "stopped after step {}; go on with --resume", trainer_.steps());
      const auto start = std::chrono::steady_clock::now();
      std::vector<Example> batch;
      for (int64_t i = number * batch_size_; i < std::ssize(order) && std::ssize(batch) < batch_size_; ++i)
        batch.push_back(training_[order[i]]);
      rate = trainer_.learning_rate();
      loss_sum_ += trainer_.step(batch);
      seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      if (bar->is_terminal()) bar->show(text("Epoch {} of {}", epoch, recipe_.fit.epochs), number + 1, batches());
    }
    bar.reset();
    history_.push_back({epoch,
                        trainer_.steps(),
                        {std::exchange(loss_sum_, 0) / static_cast<double>(batches())},
                        {validation_.empty() ? NAN : trainer_.evaluate(validation_)},
                        rate,
                        std::exchange(seconds_, 0)});
    save();
    report_epoch(recipe_.output, history_);
  }

  const Arguments& arguments_;
  const Recipe& recipe_;
  int64_t batch_size_;
  std::filesystem::path checkpoint_;
  std::vector<Example> training_;
  std::vector<Example> validation_;
  std::string data_order_;
  LoraTrainer trainer_;
  std::vector<EpochRecord> history_;
  double loss_sum_ = 0;  // In the epoch that is under way, as is the next.
  double seconds_ = 0;
};

}  // namespace

void run_language_job(const Arguments& arguments, const Recipe& recipe) {
  LanguageJob(arguments, recipe).run();
}

MemoryReport language_job_memory(const Arguments& arguments, const Recipe& recipe) {
  return LanguageJob(arguments, recipe).memory();
}

std::vector<KernelRecord> profile_language_job(const Arguments& arguments, const Recipe& recipe, int repeats) {
  return LanguageJob(arguments, recipe).profile(repeats);
}

}  // namespace dunnock::cli
