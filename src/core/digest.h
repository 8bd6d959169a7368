// 128-bit identities, wide enough to be compared in place of what they stand for.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "dunnock/dims.h"

namespace dunnock {

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  // Differs from every other digest, in other processes too.
  static Digest unique();

  // The identity of this digest followed by the parts: numbers, enums, other digests, Dims and strings.
  template <class... Parts>
  Digest then(const Parts&... parts) const {
    Digest result = *this;
    ((result = result.then_bytes(bytes_of(parts))), ...);
    return result;
  }

  bool operator==(const Digest&) const = default;

  struct Hash {
    size_t operator()(const Digest& digest) const { return digest.low; }
  };

 private:
  Digest then_bytes(std::string_view bytes) const;

  template <class T>
  static std::string_view bytes_of(const T& part) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      return part;
    } else if constexpr (requires { part.begin(); }) {
      return {reinterpret_cast<const char*>(std::to_address(part.begin())), part.size() * sizeof(*part.begin())};
    } else {
      static_assert(std::is_scalar_v<T> || std::is_same_v<T, Digest>);
      return {reinterpret_cast<const char*>(&part), sizeof(T)};
    }
  }
};

}  // namespace dunnock
