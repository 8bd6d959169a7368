#include "core/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/text.h"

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
  constexpr int64_t kWidth = 30;
  const std::string filled(total_ > 0 ? std::min(done_ * kWidth / total_, kWidth) : 0, '#');
  const std::string state = total_ > 0 ? text("[{:<{}}] {}/{}", filled, kWidth, done_, total_) : text("{}", done_);
  std::fputs(text("{}{:<24}{}", is_terminal_ ? "\r" : "", stage_, state).c_str(), stderr);
}

void ProgressBar::end_stage() const {
  if (stage_.empty()) return;
  draw();
  std::fputc('\n', stderr);
}

}  // namespace dunnock
