#include "plan/offsets.h"

#include <algorithm>
#include <numeric>

#include "core/memory.h"
#include "core/sorting.h"
#include "plan/offset_search.h"

namespace dunnock {
namespace {

// Placed buffers are indexed by blocks of this many steps, so that each is compared only with its neighbours in time.
constexpr int64_t kStepsPerBlock = 32;
constexpr int64_t kLeastEffort = 300'000;
constexpr int64_t kMostEffort = 600'000'000;
// A buffer below this share of the arena finds a gap without a search.
constexpr int64_t kSmallShare = 2048;

// Puts each buffer but the first `fixed` at the lowest offset that is free. That keeps reusing the same, cached,
// memory.
int64_t place_in_order(std::span<ArenaBuffer* const> order, size_t fixed, int64_t steps) {
  std::vector<std::vector<const ArenaBuffer*>> blocks(ceil_div(steps, kStepsPerBlock));
  std::vector<Range> occupied;
  int64_t total = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    ArenaBuffer* buffer = order[i];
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
    if (i >= fixed) buffer->offset = 0;
    for (const Range& taken : occupied) {
      if (taken.begin >= buffer->offset + buffer->bytes) break;
      buffer->offset = std::max(buffer->offset, taken.end);
    }
    total = std::max(total, buffer->offset + buffer->bytes);
  }
  return round_up(total, kCacheLine);
}

}  // namespace

std::vector<int64_t> live_bytes(std::span<const ArenaBuffer> buffers) {
  std::vector<int64_t> live(1);
  for (const ArenaBuffer& buffer : buffers) {
    if (buffer.steps.end >= std::ssize(live)) live.resize(buffer.steps.end + 1);
    live[buffer.steps.begin] += round_up(buffer.bytes, kCacheLine);
    live[buffer.steps.end] -= round_up(buffer.bytes, kCacheLine);
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return live;
}

int64_t pack_offsets(std::span<ArenaBuffer> buffers, int64_t capacity) {
  const std::vector<int64_t> live = live_bytes(buffers);
  const int64_t bound = std::ranges::max(live);
  std::vector<ArenaBuffer*> order;
  for (ArenaBuffer& buffer : buffers) {
    if (buffer.bytes > 0) order.push_back(&buffer);
  }
  sort_falling(order, &ArenaBuffer::bytes);
  int64_t size = place_in_order(order, 0, std::ssize(live));
  const int64_t aim = std::max(capacity, bound);
  const int64_t enough = capacity > 0 ? aim : bound + bound / 50;
  if (size <= enough) return size;

  const auto is_large = [&](const ArenaBuffer* buffer) { return buffer->bytes >= bound / kSmallShare; };
  const size_t large = std::min<size_t>(std::ranges::count_if(order, is_large), kMaxSearchedBuffers);
  std::vector<ArenaBuffer> best(buffers.begin(), buffers.end());
  int64_t left = capacity > 0 ? kMostEffort : std::min(kLeastEffort + 4 * (size - bound), kMostEffort);
  // Each round tries the tightest sizes first, with twice the effort of the last.
  for (int64_t effort = std::min(left / 4, 20 * static_cast<int64_t>(large * large)) + 1; left > 0 && size > enough;
       effort *= 2) {
    for (const int64_t slack : {0, 2, 4, 8, 16}) {
      const int64_t target = aim + aim * slack / 100;
      if (left <= 0 || (slack > 0 && target >= size)) break;
      const int64_t share = std::min(effort, left);
      left -= share;
      if (!search_offsets(std::span(order).first(large), target, share)) continue;
      if (const int64_t found = place_in_order(order, large, std::ssize(live)); found < size) {
        size = found;
        std::ranges::copy(buffers, best.begin());
      }
    }
  }
  std::ranges::copy(best, buffers.begin());
  return size;
}

}  // namespace dunnock
