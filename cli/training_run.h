// What all kinds of `dunnock train` share: their folder, their history and how they stop.
#pragma once

#include <atomic>

#include "commands.h"
#include "json.h"

namespace dunnock::cli {

// While it lives, Ctrl-C and SIGTERM ask the run to stop. A second signal ends the process.
class StopOnSignal {
 public:
  explicit StopOnSignal(Trainer* trainer = nullptr);
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal();

  static bool has_come() { return has_come_; }

 private:
  static void on_signal(int number);

  static inline Trainer* trainer_ = nullptr;
  static inline std::atomic<bool> has_come_ = false;
};

// Makes the checkpoint's folder. True if the run is to go on from that checkpoint.
bool prepare_folder(const std::filesystem::path& checkpoint, const Arguments& arguments);
// The recipe's options, with those of the command line in their place.
TrainerOptions overridden(TrainerOptions options, const Arguments& arguments);

std::string describe(const Metrics& metrics);
// Says how the last epoch went, and writes metrics.csv and curves.svg.
void report_epoch(const std::filesystem::path& folder, const std::vector<EpochRecord>& history);
void write_history(const std::filesystem::path& folder, const std::vector<EpochRecord>& history);
Json json_of_history(const std::vector<EpochRecord>& history);

}  // namespace dunnock::cli
