// Finds the cheapest way to plan a request within the budget. It drafts the candidates without preparing any weight.
#pragma once

#include "runtime/planner.h"

namespace dunnock {

// From the fastest to the smallest. Under all but the first, training keeps 1-bit masks.
constexpr Economy kEconomies[] = {
    {}, {16 << 20, 16 << 20}, {4 << 20, 4 << 20}, {1 << 20, 1 << 20}, {256 << 10, 512 << 10}};

class BudgetSearch {
 public:
  BudgetSearch(Planner& planner, const PlanRequest& request);

  // Throws, with the smallest budget that would do, if nothing fits.
  Planner::Choice choose();

 private:
  using Choice = Planner::Choice;

  // Storage is the last resort, and swapping the inner tensors comes after streaming.
  enum class Tier : uint8_t { memory, streaming, swapping, none };

  Choice search();
  bool may_split();
  void weigh(Choice choice, const Planner::Drafted& drafted);
  void weigh_swapping(Choice choice, const Planner::Drafted& drafted);
  bool offer(Choice choice, Means means, Tier tier, const Planner::Drafted& drafted);
  void find_floor(Choice choice, const Planner::Drafted& drafted);

  Planner& planner_;
  const PlanRequest& request_;
  int64_t budget_;
  std::optional<bool> may_split_;

  Choice best_;
  std::pair<Tier, double> best_cost_ = {Tier::none, 0};
  Choice floor_ = {};  // Its budget is the smallest so far.
};

}  // namespace dunnock
