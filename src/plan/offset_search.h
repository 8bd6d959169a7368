// Looks for a packing of buffers within a given capacity.
#pragma once

#include "plan/offsets.h"

namespace dunnock {

// The search recurses once for each buffer.
constexpr size_t kMaxSearchedBuffers = 600;

// Sets the offsets and returns true if it finds one. No buffer is empty. `effort` counts elementary operations, of
// about a nanosecond each, so the result does not depend on the machine's speed.
bool search_offsets(std::span<ArenaBuffer* const> buffers, int64_t capacity, int64_t effort);

}  // namespace dunnock
