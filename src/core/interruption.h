// Lets the caller of a long job end it, as Python does at Ctrl-C.
#pragma once

#include <cstdint>

namespace dunnock {

// While it lives, this thread's jobs call `check`, unless that is null, about 10 times a second, wherever they can
// safely end. It may throw.
class Interruption {
 public:
  explicit Interruption(void (*check)());
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  // This thread's innermost one, or null.
  static Interruption* current();
  void poll();

 private:
  void (*check_)();
  Interruption* outer_;
  int64_t due_ = 0;  // In milliseconds.
};

inline void poll_interruption() {
  if (Interruption* own = Interruption::current()) own->poll();
}

}  // namespace dunnock
