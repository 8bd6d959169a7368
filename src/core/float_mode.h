// The floating-point mode of a run.
#pragma once

#include <cstdint>

namespace dunnock {

// While it lives, this thread rounds to nearest and flushes denormals, which are a hundred times slower on some CPUs.
class RunFloatMode {
 public:
  RunFloatMode() : saved_(get()) { set(kRunMode); }
  RunFloatMode(const RunFloatMode&) = delete;
  RunFloatMode& operator=(const RunFloatMode&) = delete;
  ~RunFloatMode() { set(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint32_t kRunMode = 0x9fc0;  // MXCSR: flush to zero, denormals are zero, exceptions masked.
  static uint32_t get() { return __builtin_ia32_stmxcsr(); }
  static void set(uint32_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr uint32_t kRunMode = 1 << 24;  // FPCR.FZ.
  static uint32_t get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return static_cast<uint32_t>(mode);
  }
  static void set(uint32_t mode) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode})); }
#endif

  uint32_t saved_;
};

}  // namespace dunnock
