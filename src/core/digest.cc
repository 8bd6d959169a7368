#include "core/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <atomic>

namespace dunnock {

Digest Digest::unique() {
  static std::atomic<uint64_t> counter;
  return Digest{}.then("unique", ++counter);
}

Digest Digest::then_bytes(std::string_view bytes) const {
  const XXH128_hash_t part = XXH3_128bits(bytes.data(), bytes.size());
  const uint64_t both[] = {low, high, part.low64, part.high64};
  const XXH128_hash_t result = XXH3_128bits(both, sizeof(both));
  return {result.low64, result.high64};
}

}  // namespace dunnock
