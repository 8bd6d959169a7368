// Each round looks at the step with the most live bytes. A buffer that is live there but not used can be dropped
// before it and made again after it. The round takes the one that frees most, for longest, at the least cost.
#include "plan/relief.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/sorting.h"
#include "plan/weight_store.h"

namespace dunnock {
namespace {

using Kind = Action::Kind;

// Through the kernel's cache. Slower storage makes no other choice better.
constexpr double kSwapBytesPerSecond = 1e9;
constexpr double kFreeSeconds = 1e-9;
constexpr int kMaxChain = 12;
constexpr int64_t kLargeShare = 200;
// Recomputation may add this many times the time of the tasks.
constexpr double kMaxSlowdown = 2;
constexpr int kFreeRounds = 24;
// Recomputation gives up after so many rounds with no new low.
constexpr int kPatience = 32;
// Rounds times steps.
constexpr int64_t kMaxWork = 20'000'000;

double seconds_of(const Workload& workload, Action action) {
  return action.kind == Kind::run ? workload.tasks[action.index].seconds
                                  : static_cast<double>(workload.bytes[action.index]) / kSwapBytesPerSecond;
}

// Drops what nothing reads.
void sweep(const Workload& workload, Order& order) {
  std::vector<bool> is_read(workload.bytes.size());
  std::vector<bool> is_restored(workload.bytes.size());
  auto kept = order.rbegin();
  for (const auto& action : order | std::views::reverse) {
    const int index = action.index;
    if (action.kind == Kind::run) {
      const Task& task = workload.tasks[index];
      if (task.is_repeatable && std::ranges::none_of(task.writes, [&](int buffer) { return is_read[buffer]; }))
        continue;
      for (const int buffer : task.writes) is_read[buffer] = workload.writers[buffer] == Workload::kSeveral;
      for (const int buffer : task.reads) is_read[buffer] = true;
    } else {
      const bool saves = action.kind == Kind::save;
      if (!(saves ? is_restored : is_read)[index]) continue;
      is_read[index] = saves;
      is_restored[index] = !saves;
    }
    *kept++ = action;
  }
  order.erase(order.begin(), kept.base());
}

struct Move {
  std::vector<std::pair<int, Action>> insertions;  // Each in front of a step.
  int64_t freed = 0;
  double score = 0;
};

// The moves that relieve one step.
class Round {
 public:
  Round(const Workload& workload, const Order& order, const Lifetimes& lifetimes, int peak)
      : workload_(workload),
        order_(order),
        lifetimes_(lifetimes),
        peak_(peak),
        gaps_(lifetimes.copies.size()),
        positions_(workload.tasks.size()),
        first_saves_(workload.bytes.size(), INT32_MAX) {
    for (const auto [step, copy] : lifetimes.accesses) {
      Gap& gap = gaps_[copy];
      if (step <= peak) gap.before = step;
      if (step > peak && gap.after < 0) gap.after = step;
    }
    for (int step = static_cast<int>(order.size()) - 1; step >= 0; --step) {
      if (order[step].kind != Kind::restore)
        (order[step].kind == Kind::run ? positions_ : first_saves_)[order[step].index] = step;
    }
  }

  // The best move for each copy that has one.
  std::vector<Move> moves(Means means) const {
    std::vector<Move> all;
    for (int copy = 0; copy < std::ssize(gaps_); ++copy) {
      const Gap gap = gaps_[copy];
      if (gap.before < 0 || gap.before == peak_ || gap.after < 0 || bytes_of(copy) == 0) continue;
      Move best = hoist(copy);
      const auto consider = [&](Move move) {
        if (move.score > best.score) best = std::move(move);
      };
      const bool recomputes = means == Means::recompute || means == Means::recompute_and_swap;
      for (int depth = 0, length = 0; depth <= (recomputes ? kMaxChain : 0); ++depth) {
        Move move = recompute(copy, depth, recomputes);
        if (std::exchange(length, move.insertions.size()) == std::ssize(move.insertions)) break;
        consider(std::move(move));
      }
      if (means >= Means::recompute_and_swap) consider(swap(copy));
      if (best.score > 0) all.push_back(std::move(best));
    }
    return all;
  }

 private:
  // The uses of a copy that are nearest to the peak.
  struct Gap {
    int before = -1;
    int after = -1;
  };

  int64_t bytes_of(int copy) const { return workload_.bytes[lifetimes_.copies[copy].buffer]; }

  int copy_before(int buffer, int step) const {
    int copy = lifetimes_.last_copies[buffer];
    while (lifetimes_.copies[copy].steps.begin >= step) copy = lifetimes_.copies[copy].earlier;
    return copy;
  }

  Move scored(Move move, int copy, double seconds) const {
    move.score =
        static_cast<double>(move.freed) * (gaps_[copy].after - gaps_[copy].before) / std::max(seconds, kFreeSeconds);
    return move;
  }

  // Runs the last reader at once, if its results are smaller than what it frees.
  Move hoist(int copy) const {
    const int step = gaps_[copy].after;
    if (order_[step].kind != Kind::run || lifetimes_.copies[copy].steps.end != step + 1) return {};
    const Task& task = workload_.tasks[order_[step].index];
    if (!task.is_repeatable || positions_[order_[step].index] != step) return {};
    int earliest = 0;
    int64_t freed = 0;
    for (const int buffer : task.reads) {
      const int read = copy_before(buffer, step);
      const bool is_done = workload_.writers[buffer] != Workload::kSeveral || gaps_[read].after == step;
      if (lifetimes_.copies[read].steps.begin >= peak_ || !is_done || gaps_[read].before == peak_) return {};
      earliest = std::max(earliest, gaps_[read].before + 1);
      if (gaps_[read].after == step && lifetimes_.copies[read].steps.end == step + 1) freed += bytes_of(read);
    }
    for (const int buffer : task.writes) freed -= workload_.bytes[buffer];
    return scored({{{earliest, order_[step]}, {~step, order_[step]}}, freed}, copy, 0);
  }

  bool can_repeat(int buffer, int step) const {
    const int writer = workload_.writers[buffer];
    if (writer == Workload::kSeveral || !workload_.tasks[writer].is_repeatable) return false;
    return std::ranges::all_of(workload_.tasks[writer].expires_with,
                               [&](int task) { return positions_[task] >= step; });
  }

  // Operands that are gone by the peak are computed again too, down to `depth`, and kept from there on.
  void add_chain(int buffer, int step, int depth, Move& move, std::vector<int>& seen) const {
    const int writer = workload_.writers[buffer];
    for (const int operand : workload_.tasks[writer].reads) {
      if (std::ranges::contains(seen, operand) || lifetimes_.copies[copy_before(operand, step)].steps.end > peak_)
        continue;
      seen.push_back(operand);
      if (depth > 0 && std::ssize(move.insertions) < 2 * kMaxChain && can_repeat(operand, step)) {
        add_chain(operand, step, depth - 1, move, seen);
      } else {
        move.freed -= workload_.bytes[operand];
      }
    }
    move.insertions.emplace_back(step, Action{Kind::run, writer});
  }

  // A task whose result was not read before the peak only moves, at no cost.
  Move recompute(int copy, int depth, bool may_cost) const {
    const Lifetimes::Copy& own = lifetimes_.copies[copy];
    if (!can_repeat(own.buffer, gaps_[copy].after)) return {};
    const bool only_moves =
        gaps_[copy].before == own.steps.begin && workload_.tasks[workload_.writers[own.buffer]].writes.size() == 1;
    if (!only_moves && !may_cost) return {};
    Move move = {{}, bytes_of(copy)};
    std::vector<int> seen;
    add_chain(own.buffer, gaps_[copy].after, depth, move, seen);
    double seconds = only_moves ? -seconds_of(workload_, move.insertions.back().second) : 0;
    for (const auto& [step, action] : move.insertions) seconds += seconds_of(workload_, action);
    return scored(std::move(move), copy, seconds);
  }

  Move swap(int copy) const {
    const int buffer = lifetimes_.copies[copy].buffer;
    if (bytes_of(copy) < kMinStoredBytes) return {};
    Move move = {{{gaps_[copy].after, {Kind::restore, buffer}}}, bytes_of(copy)};
    if (first_saves_[buffer] > peak_ || workload_.writers[buffer] == Workload::kSeveral)
      move.insertions.emplace_back(gaps_[copy].before + 1, Action{Kind::save, buffer});
    const double seconds =
        static_cast<double>(move.insertions.size()) * seconds_of(workload_, move.insertions[0].second);
    return scored(std::move(move), copy, seconds);
  }

  const Workload& workload_;
  const Order& order_;
  const Lifetimes& lifetimes_;
  int peak_;
  std::vector<Gap> gaps_;
  std::vector<int> positions_;  // Where each task first runs.
  std::vector<int> first_saves_;
};

// The step ~i stands for the removal of step i.
Order with_insertions(const Order& order, std::vector<std::pair<int, Action>> insertions) {
  const auto place = [](const std::pair<int, Action>& insertion) {
    return std::max(insertion.first, ~insertion.first);
  };
  sort_rising(insertions, place);
  Order result;
  result.reserve(order.size() + insertions.size());
  auto next = insertions.begin();
  for (int step = 0; step < std::ssize(order); ++step) {
    bool stays = true;
    for (; next != insertions.end() && place(*next) == step; ++next)
      next->first < 0 ? void(stays = false) : result.push_back(next->second);
    if (stays) result.push_back(order[step]);
  }
  return result;
}

// Moves that free little wait while there are others, however cheap they are. Then a round takes several of them, as it
// does in a long plan, as far as they only add steps and so cannot undo each other.
std::vector<std::pair<int, Action>> choose(std::vector<Move> moves, int64_t peak, int64_t excess, int64_t steps) {
  const auto is_large = [&](const Move& move) { return move.freed >= std::min(excess, peak / kLargeShare); };
  sort_falling(moves, &Move::score);
  sort_falling(moves, is_large);
  const int64_t count = std::min(std::ssize(moves), steps / (is_large(moves[0]) ? 1000 : 16));
  const auto only_adds = [](const Move& move) { return move.insertions.back().first >= 0; };
  std::vector<std::pair<int, Action>> insertions = moves[0].insertions;
  for (int64_t i = 1; i < count && (excess -= moves[i - 1].freed) > 0 && only_adds(moves[0]) && only_adds(moves[i]);
       ++i)
    insertions.append_range(moves[i].insertions);
  return insertions;
}

int64_t peak_of(const Workload& workload, const Order& order) {
  return std::ranges::max(live_bytes(Lifetimes(workload, order).blocks));
}

// Later moves may have made earlier ones needless. The dearest are tried first.
void prune(const Workload& workload, Order& order, int64_t target) {
  std::vector<bool> has_run(workload.tasks.size());
  std::vector<int> extra;
  for (int step = 0; step < std::ssize(order); ++step) {
    const Action action = order[step];
    if (action.kind == Kind::restore || (action.kind == Kind::run && has_run[action.index])) extra.push_back(step);
    if (action.kind == Kind::run) has_run[action.index] = true;
  }
  if (std::ssize(extra) * std::ssize(order) > kMaxWork) return;
  sort_falling(extra, [&](int step) { return seconds_of(workload, order[step]); });
  std::vector<std::pair<int, Action>> removals;
  const auto pruned = [&] {
    Order result = with_insertions(order, removals);
    sweep(workload, result);
    return result;
  };
  for (const int step : extra) {
    removals.emplace_back(~step, order[step]);
    if (peak_of(workload, pruned()) > target) removals.pop_back();
  }
  order = pruned();
}

}  // namespace

double seconds_of(const Workload& workload, const Order& order) {
  double seconds = 0;
  for (const Action action : order) seconds += seconds_of(workload, action);
  return seconds;
}

Order lower_peak(const Workload& workload, Means means, int64_t target) {
  Order order;
  for (int task = 0; task < std::ssize(workload.tasks); ++task) order.push_back({Kind::run, task});
  const int64_t steps = std::ssize(order) + 1;
  const double most_seconds = (1 + kMaxSlowdown) * seconds_of(workload, order);
  const int64_t rounds = std::min(means == Means::reorder ? kFreeRounds : 8 * steps, kMaxWork / steps);
  Order best = order;
  int64_t lowest = INT64_MAX;
  int64_t last_gain = 0;
  for (int64_t round = 0; round <= rounds; ++round) {
    const Lifetimes lifetimes(workload, order);
    const std::vector<int64_t> live = live_bytes(lifetimes.blocks);
    const auto peak = std::ranges::max_element(live);
    // Another order may cost the caches a little, so it has to gain clearly.
    if (*peak < lowest - (means == Means::reorder ? lowest / 50 : 0))
      std::tie(lowest, best, last_gain) = std::tuple(*peak, order, round);
    const bool is_in_vain =
        round > last_gain + kPatience || (means == Means::recompute && seconds_of(workload, order) > most_seconds);
    if (*peak <= target || (means != Means::swap && is_in_vain)) break;
    std::vector<Move> moves = Round(workload, order, lifetimes, static_cast<int>(peak - live.begin())).moves(means);
    if (moves.empty()) break;
    order = with_insertions(order, choose(std::move(moves), *peak, *peak - target, steps));
    sweep(workload, order);
  }
  if (means != Means::reorder && (lowest <= target || target == 0)) prune(workload, best, std::max(lowest, target));
  return best;
}

}  // namespace dunnock
