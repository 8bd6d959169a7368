#include "runtime/budget_search.h"

#include "core/check.h"

namespace dunnock {
namespace {

// Budgets count in whole units, so that the smallest one is a round number.
constexpr int64_t kUnit = 256 << 10;
// The slowdown with each step of economy, which the estimates of the tasks do not show.
constexpr double kEconomyCost = 0.08;
constexpr double kStreamedBytesPerSecond = 2e10;

double seconds_of(const Workload& workload) {
  double seconds = 0;
  for (const Task& task : workload.tasks) seconds += task.seconds;
  return seconds;
}

// The divisors of the batch, with about a factor of two between them.
std::vector<int64_t> part_counts(int64_t batch) {
  std::vector<int64_t> counts = {1};
  for (int64_t count = 2; count <= batch; ++count) {
    if (batch % count == 0 && (2 * count >= 3 * counts.back() || count == batch)) counts.push_back(count);
  }
  return counts;
}

}  // namespace

BudgetSearch::BudgetSearch(Planner& planner, const PlanRequest& request)
    : planner_(planner), request_(request), budget_(floor_div(planner.budget().value_or(0), kUnit) * kUnit) {}

Planner::Choice BudgetSearch::choose() {
  Choice choice = search();
  if (!planner_.is_probing_) choice.budget = std::max(choice.budget, planner_.probes_need_);
  if (choice.budget <= budget_ || planner_.is_probing_) return choice;
  fail("the memory budget is too small: the smallest that works is {} bytes ({}MiB)", choice.budget,
       static_cast<double>(choice.budget) / (1 << 20));
}

Planner::Choice BudgetSearch::search() {
  Digest key;
  std::vector<Choice> tried;
  for (const int64_t parts : part_counts(request_.batch)) {
    for (int economy = 0; economy < std::ssize(kEconomies); ++economy) {
      if (parts > 1 && !may_split()) break;
      const Choice choice = {parts, economy};
      Graph graph;
      const Planner::Drafted drafted = planner_.draft(request_, graph, choice, true);
      if (parts == 1 && economy == 0) {
        const MemoryModel model = drafted.model(planner_.threads, planner_.store_.is_streaming());
        key = drafted.draft.workload.identity().then("choice", budget_, model.least(0), planner_.optimizes_,
                                                     planner_.store_.is_streaming());
        for (const Draft::Weight& weight : drafted.draft.weights) key = key.then(weight.identity);
        if (const auto n = planner_.store_.notes.recall(key))
          return {(*n)[0], static_cast<int>((*n)[1]), (*n)[2] != 0, static_cast<Means>((*n)[3]), (*n)[4], budget_};
      }
      weigh(tried.emplace_back(choice), drafted);
      // What follows costs more, unless it saves a means that this one needs.
      if (best_cost_.first == Tier::memory && best_.means == Means::reorder && best_.parts == parts) break;
    }
    if (best_cost_.first == Tier::memory && best_.means == Means::reorder && best_.economy == 0) break;
  }
  for (const Choice& choice : best_cost_.first == Tier::none ? tried : std::vector<Choice>()) {
    Graph graph;
    weigh_swapping(choice, planner_.draft(request_, graph, choice, true));
  }
  if (best_cost_.first == Tier::none) return floor_;
  planner_.store_.notes.remember(
      key, {best_.parts, best_.economy, best_.streams ? 1 : 0, static_cast<int>(best_.means), best_.arena_limit});
  return best_;
}

bool BudgetSearch::may_split() {
  if (may_split_) return *may_split_;
  may_split_ = false;
  if (!planner_.is_probing_) planner_.probe([&] { may_split_ = request_.has_independent_samples(); });
  planner_.rest();
  return may_split_.value_or(false);
}

void BudgetSearch::weigh(Choice choice, const Planner::Drafted& drafted) {
  for (const Tier tier : {Tier::memory, Tier::streaming}) {
    if (tier == Tier::memory && planner_.store_.is_streaming()) continue;
    if (offer(choice, Means::reorder, tier, drafted) || offer(choice, Means::recompute, tier, drafted)) return;
  }
}

void BudgetSearch::weigh_swapping(Choice choice, const Planner::Drafted& drafted) {
  if (offer(choice, Means::recompute_and_swap, Tier::swapping, drafted) ||
      offer(choice, Means::swap, Tier::swapping, drafted))
    return;
  if (best_cost_.first == Tier::none) find_floor(choice, drafted);
}

// True if it fits, or if there is no point in trying dearer means.
bool BudgetSearch::offer(Choice choice, Means means, Tier tier, const Planner::Drafted& drafted) {
  choice.means = means;
  choice.streams = tier > Tier::memory;
  const Workload& workload = drafted.draft.workload;
  const double factor = static_cast<double>(choice.parts) * (1 + kEconomyCost * choice.economy);
  if (std::pair(tier, factor * seconds_of(workload)) >= best_cost_) return true;
  const MemoryModel model = drafted.model(planner_.threads, choice.streams);
  choice.budget = budget_;
  choice.arena_limit = model.arena_limit(budget_);
  if (choice.arena_limit < std::max<int64_t>(Arrangement::bound(workload), 1)) return false;
  const Arrangement arrangement = planner_.arrange(workload, choice.means, choice.arena_limit);
  if (arrangement.bytes > choice.arena_limit) return false;
  const int64_t streamed = model.report(arrangement, model.streamed(budget_, arrangement.bytes)).streamed;
  const std::pair cost(tier, factor * (seconds_of(workload, arrangement.order) +
                                       static_cast<double>(streamed) / kStreamedBytesPerSecond));
  if (cost < best_cost_) std::tie(best_, best_cost_) = std::pair(choice, cost);
  return true;
}

// The floor does not depend on the budget, so a job that is given it always fits.
void BudgetSearch::find_floor(Choice choice, const Planner::Drafted& drafted) {
  const Workload& workload = drafted.draft.workload;
  choice.means = Means::swap;
  choice.arena_limit = 0;
  choice.streams = true;
  const MemoryModel model = drafted.model(planner_.threads, true);
  const auto budget_for = [&](int64_t arena_bytes) { return round_up(model.least(arena_bytes), kUnit); };
  if (budget_for(Arrangement::bound(workload)) >= floor_.budget) return;
  choice.budget = budget_for(planner_.arrange(workload, choice.means, 0).bytes);
  if (choice.budget < floor_.budget) floor_ = choice;
}

}  // namespace dunnock
