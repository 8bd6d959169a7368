#include "training_run.h"

#include <csignal>

#include "core/check.h"
#include "core/write_file.h"
#include "curves.h"
#include "output.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

void handle_with(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, handler);
}

}  // namespace

StopOnSignal::StopOnSignal(Trainer* trainer) {
  trainer_ = trainer;
  handle_with(on_signal);
}

StopOnSignal::~StopOnSignal() {
  handle_with(SIG_DFL);
}

void StopOnSignal::on_signal(int /*number*/) {
  handle_with(SIG_DFL);
  has_come_ = true;
  if (trainer_ != nullptr) trainer_->request_stop();
}

bool prepare_folder(const fs::path& checkpoint, const Arguments& arguments) {
  const fs::path folder = checkpoint.parent_path();
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "{}: cannot make the folder: {}", folder.string(), error.message());
  const bool has_checkpoint = fs::exists(checkpoint);
  require(!has_checkpoint || arguments.resume || arguments.restart,
          "{} is there already; go on with --resume, or replace it with --restart", checkpoint.string());
  // A run that was killed while it wrote leaves a draft.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().string().starts_with(checkpoint.string() + ".") && entry.path().extension() == ".tmp")
      fs::remove(entry, error);
  }
  // If this run were lost in its first epoch, --resume would take the old one for it.
  if (arguments.restart) fs::remove(checkpoint, error);
  return has_checkpoint && arguments.resume;
}

TrainerOptions overridden(TrainerOptions options, const Arguments& arguments) {
  if (arguments.session.threads > 0) options.threads = arguments.session.threads;
  if (arguments.session.memory_budget) options.memory_budget = arguments.session.memory_budget;
  if (!arguments.session.swap_dir.empty()) options.swap_dir = arguments.session.swap_dir;
  if (arguments.session.backends != SessionOptions().backends) options.backends = arguments.session.backends;
  if (arguments.session.precision != SessionOptions().precision) options.precision = arguments.session.precision;
  options.strict |= arguments.session.strict;
  if (!arguments.session.placements.empty()) options.placements = arguments.session.placements;
  for (const auto& [key, value] : arguments.session.backend_options) options.backend_options[key] = value;
  return options;
}

std::string describe(const Metrics& metrics) {
  return text("loss {:.4f}{}", metrics.loss,
              std::isnan(metrics.accuracy) ? "" : text(", accuracy {:.2f}%", 100 * metrics.accuracy));
}

void report_epoch(const fs::path& folder, const std::vector<EpochRecord>& history) {
  write_history(folder, history);
  const EpochRecord& record = history.back();
  std::cerr << text("Epoch {}: {}{}; {}\n", record.epoch, describe(record.training),
                    std::isnan(record.validation.loss) ? "" : "; validation " + describe(record.validation),
                    format_seconds(record.seconds));
}

void write_history(const fs::path& folder, const std::vector<EpochRecord>& history) {
  write_file(folder / "metrics.csv", {history_as_csv(history)});
  write_file(folder / "curves.svg", {history_as_svg(history)});
}

Json json_of_history(const std::vector<EpochRecord>& history) {
  Json epochs = Json::array();
  for (const EpochRecord& r : history) {
    epochs.push_back({{"epoch", r.epoch},
                      {"step", r.step},
                      {"loss", r.training.loss},
                      {"accuracy", r.training.accuracy},
                      {"validation_loss", r.validation.loss},
                      {"validation_accuracy", r.validation.accuracy},
                      {"lr", r.lr},
                      {"seconds", r.seconds}});
  }
  return epochs;
}

}  // namespace dunnock::cli
