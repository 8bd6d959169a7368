#include "plan/arrangement.h"

#include <algorithm>

#include "plan/plan_notes.h"

namespace dunnock {
namespace {

constexpr int kAttempts = 3;

Arrangement packed(const Workload& workload, Order order, int64_t limit) {
  std::vector<ArenaBuffer> blocks = Lifetimes(workload, order).blocks;
  const int64_t peak = std::ranges::max(live_bytes(blocks));
  if (limit > 0 && peak > limit) return {std::move(order), {}, peak, peak};
  Arrangement result = {std::move(order), {}, pack_offsets(blocks), peak};
  // A tight fit is worth a longer search.
  if (result.bytes > limit && peak < limit - limit / 50) result.bytes = pack_offsets(blocks, limit);
  std::ranges::transform(blocks, std::back_inserter(result.offsets), &ArenaBuffer::offset);
  return result;
}

Arrangement search(const Workload& workload, Means means, int64_t limit) {
  int64_t target = means == Means::reorder ? 0 : limit;
  for (int attempt = 1;; ++attempt) {
    Arrangement result = packed(workload, lower_peak(workload, means, target), limit);
    if (result.bytes <= limit || result.peak_live > target || attempt == kAttempts) return result;
    target = result.peak_live - attempt * (result.bytes - limit);
  }
}

std::vector<int64_t> as_numbers(const Arrangement& arrangement) {
  std::vector<int64_t> numbers = {arrangement.bytes, arrangement.peak_live, std::ssize(arrangement.order)};
  for (const Action action : arrangement.order)
    numbers.push_back(int64_t{action.index} * 4 + static_cast<int>(action.kind));
  numbers.append_range(arrangement.offsets);
  return numbers;
}

Arrangement from_numbers(std::span<const int64_t> numbers) {
  Arrangement result = {{}, {numbers.begin() + 3 + numbers[2], numbers.end()}, numbers[0], numbers[1]};
  for (const int64_t code : numbers.subspan(3, numbers[2]))
    result.order.push_back({static_cast<Action::Kind>(code % 4), static_cast<int>(code / 4)});
  return result;
}

}  // namespace

Arrangement Arrangement::plain(const Workload& workload) {
  Arrangement result;
  for (int task = 0; task < std::ssize(workload.tasks); ++task) result.order.push_back({Action::Kind::run, task});
  for (const ArenaBuffer& block : Lifetimes(workload, result.order).blocks) {
    result.offsets.push_back(result.bytes);
    result.bytes += round_up(block.bytes, kCacheLine);
  }
  result.peak_live = result.bytes;
  return result;
}

Arrangement Arrangement::find(const Workload& workload, Means means, int64_t limit, PlanNotes& notes) {
  if (!notes.keeps_searches()) return search(workload, means, limit);
  const Digest key = workload.identity().then(means, limit);
  if (const std::optional<std::vector<int64_t>> numbers = notes.recall(key)) return from_numbers(*numbers);
  Arrangement result = search(workload, means, limit);
  if (result.bytes <= limit || limit == 0) notes.remember(key, as_numbers(result));
  return result;
}

int64_t Arrangement::bound(const Workload& workload) {
  int64_t most = 0;
  for (const Task& task : workload.tasks) {
    int64_t bytes = task.scratch_bytes;
    for (const int buffer : task.reads) bytes += workload.bytes[buffer];
    for (const int buffer : std::span(task.writes).subspan(task.overwritable.empty() ? 0 : 1))
      bytes += !std::ranges::contains(task.reads, buffer) ? workload.bytes[buffer] : 0;
    most = std::max(most, bytes);
  }
  return most;
}

}  // namespace dunnock
