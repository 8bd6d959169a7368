#include "core/interruption.h"

#include <ctime>
#include <utility>

namespace dunnock {
namespace {

constexpr int64_t kMilliseconds = 100;

thread_local Interruption* innermost = nullptr;

}  // namespace

Interruption::Interruption(void (*check)())
    : check_(check), outer_(std::exchange(innermost, check != nullptr ? this : nullptr)) {}

Interruption::~Interruption() {
  innermost = outer_;
}

Interruption* Interruption::current() {
  return innermost;
}

void Interruption::poll() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (now >= due_ && std::exchange(due_, now + kMilliseconds) != 0) check_();
}

}  // namespace dunnock
