#include "support/allocations.h"

#include <cerrno>
#include <cstdlib>

std::atomic<int64_t> allocations;

#ifndef DUNNOCK_SANITIZE
// NOLINTBEGIN: these replace the C library's functions, which `new` also ends in.
extern "C" void* __libc_malloc(size_t);
extern "C" void* __libc_memalign(size_t, size_t);

extern "C" [[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

extern "C" [[gnu::visibility("default")]] int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  ++allocations;
  *memory = __libc_memalign(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
// NOLINTEND
#endif
