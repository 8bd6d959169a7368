#include "core/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace dunnock {

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(std::string_view stage, int64_t done, int64_t total) {
  if (stage != stage_) end_stage();
  stage_ = stage;
  done_ = done;
  total_ = total;
  const auto now = std::chrono::steady_clock::now();
  if (!is_terminal_ || now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds(100);
  draw();
}

void ProgressBar::draw() const {
  constexpr std::string_view kFull = "##############################";
  // The destructor draws too, so this uses nothing that throws.
  std::fprintf(stderr, "%s%-24s", is_terminal_ ? "\r" : "", stage_.c_str());
  if (total_ > 0) {
    const auto filled = static_cast<int>(std::min(done_ * std::ssize(kFull) / total_, std::ssize(kFull)));
    std::fprintf(stderr, "[%-30.*s] %" PRId64 "/%" PRId64, filled, kFull.data(), done_, total_);
  } else {
    std::fprintf(stderr, "%" PRId64, done_);
  }
}

void ProgressBar::end_stage() const {
  if (stage_.empty()) return;
  draw();
  std::fputc('\n', stderr);
}

}  // namespace dunnock
