#include "core/digest.h"

#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <atomic>
#include <chrono>

namespace dunnock {

Digest Digest::unique() {
  static std::atomic<uint64_t> counter;
  static const auto started = std::chrono::system_clock::now().time_since_epoch().count();
  return Digest{}.then("unique", started, getpid(), ++counter);
}

Digest Digest::then_bytes(std::string_view bytes) const {
  const XXH128_hash_t part = XXH3_128bits(bytes.data(), bytes.size());
  const uint64_t both[] = {low, high, part.low64, part.high64};
  const XXH128_hash_t result = XXH3_128bits(both, sizeof(both));
  return {result.low64, result.high64};
}

}  // namespace dunnock
