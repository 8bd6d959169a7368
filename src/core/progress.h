// A progress bar on standard error.
#pragma once

#include <chrono>
#include <string>

namespace dunnock {

// On a terminal it redraws one line. Elsewhere it writes a line as each stage ends.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { end_stage(); }

  bool is_terminal() const { return is_terminal_; }
  // `total` is 0 if it is not known.
  void show(std::string_view stage, int64_t done, int64_t total);

 private:
  void draw() const;
  void end_stage() const;

  bool is_terminal_;
  std::string stage_;
  int64_t done_ = 0;
  int64_t total_ = 0;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace dunnock
