#include "plan/offsets.h"

#include <algorithm>
#include <vector>

#include "core/memory.h"

namespace dunnock {
namespace {

// Placed buffers are indexed by blocks of this many steps, so that each is compared only with its neighbours in time.
constexpr int64_t kStepsPerBlock = 32;

}  // namespace

// Largest first, each at the lowest offset that is free. That also keeps reusing the same, cached, memory.
int64_t pack_offsets(std::span<ArenaBuffer> buffers) {
  std::vector<ArenaBuffer*> order;
  int64_t steps = 0;
  for (ArenaBuffer& buffer : buffers) {
    if (buffer.bytes > 0) order.push_back(&buffer);
    steps = std::max(steps, buffer.steps.end);
  }
  std::ranges::stable_sort(order, std::greater(), &ArenaBuffer::bytes);

  std::vector<std::vector<const ArenaBuffer*>> blocks(ceil_div(steps, kStepsPerBlock));
  std::vector<Range> occupied;
  int64_t total = 0;
  for (ArenaBuffer* buffer : order) {
    const Range span = {buffer->steps.begin / kStepsPerBlock, ceil_div(buffer->steps.end, kStepsPerBlock)};
    occupied.clear();
    for (int64_t block = span.begin; block < span.end; ++block) {
      for (const ArenaBuffer* other : blocks[block]) {
        const bool is_first_meeting = block == std::max(span.begin, other->steps.begin / kStepsPerBlock);
        if (is_first_meeting && other->steps.begin < buffer->steps.end && buffer->steps.begin < other->steps.end) {
          occupied.push_back({other->offset, round_up(other->offset + other->bytes, kCacheLine)});
        }
      }
      blocks[block].push_back(buffer);
    }
    std::ranges::sort(occupied, {}, &Range::begin);
    buffer->offset = 0;
    for (const Range& taken : occupied) {
      if (taken.begin >= buffer->offset + buffer->bytes) break;
      buffer->offset = std::max(buffer->offset, taken.end);
    }
    total = std::max(total, buffer->offset + buffer->bytes);
  }
  return round_up(total, kCacheLine);
}

}  // namespace dunnock
