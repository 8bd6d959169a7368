// Packs buffers with known lifetimes into one arena.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/integer.h"

namespace dunnock {

struct ArenaBuffer {
  int64_t bytes = 0;
  Range steps;  // Those in which it is live.
  int64_t offset = 0;
};

// The bytes that are live in each step, with each buffer rounded up to cache lines. No arena is below the largest.
std::vector<int64_t> live_bytes(std::span<const ArenaBuffer> buffers);

// Sets the offsets, each a multiple of a cache line, so that buffers that are live together do not overlap. Returns the
// size of the arena. With a `capacity` it searches for up to half a second to get within that. Otherwise it aims at the
// lower bound, for about as long as it would take to touch the memory that is at stake.
int64_t pack_offsets(std::span<ArenaBuffer> buffers, int64_t capacity = 0);

}  // namespace dunnock
