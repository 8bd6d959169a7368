#include "core/digest.h"

#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <atomic>
#include <chrono>
#include <cstring>

namespace dunnock {

Digest Digest::unique() {
  static std::atomic<uint64_t> counter;
  static const auto started = std::chrono::system_clock::now().time_since_epoch().count();
  return Digest{}.then("unique", started, getpid(), ++counter);
}

Digest Digest::then_bytes(std::string_view bytes) const {
  // Most parts are short, and take one round. A long one stands in as its own hash, after a mark.
  char joined[sizeof(Digest) + 1 + 111];
  joined[sizeof(Digest)] = 0;
  std::memcpy(joined, this, sizeof(Digest));
  XXH128_hash_t part;
  if (bytes.size() >= sizeof(joined) - sizeof(Digest)) {
    part = XXH3_128bits(bytes.data(), bytes.size());
    bytes = {reinterpret_cast<const char*>(&part), sizeof(part)};
    joined[sizeof(Digest)] = 1;
  }
  const XXH128_hash_t result =
      XXH3_128bits(joined, sizeof(Digest) + 1 + bytes.copy(joined + sizeof(Digest) + 1, bytes.size()));
  return {result.low64, result.high64};
}

}  // namespace dunnock
