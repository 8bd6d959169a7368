// Packs buffers with known lifetimes into one arena.
#pragma once

#include <cstdint>
#include <span>

#include "core/integer.h"

namespace dunnock {

struct ArenaBuffer {
  int64_t bytes = 0;
  Range steps;  // Those in which it is live.
  int64_t offset = 0;
};

// Sets the offsets, each a multiple of a cache line, so that buffers that are live together do not overlap.
// Returns the size of the arena.
int64_t pack_offsets(std::span<ArenaBuffer> buffers);

}  // namespace dunnock
