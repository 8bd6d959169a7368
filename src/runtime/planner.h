// Makes the plans of one job, each by the cheapest means that keep the job within its memory budget.
#pragma once

#include <unordered_map>

#include "dunnock/session.h"
#include "formats/model_source.h"
#include "plan/plan.h"
#include "plan/weight_store.h"
#include "runtime/backend_list.h"
#include "runtime/memory_model.h"

namespace dunnock {

struct PlanRequest {
  // Fills the graph, optimised, for one of so many equal parts of the batch. The last call is for the plan itself.
  std::function<Holdings(Graph&, int64_t parts)> build;
  int64_t batch = 1;  // Above 1 if it may be split, provided that its samples are independent.
  std::function<bool()> has_independent_samples = nullptr;
  bool has_gradients = false;
  bool is_cached = false;            // The cache keeps its graph, and so is to keep the rest of the plan.
  std::function<void()> drop_plans;  // The job's other plans have to go.
  std::function<void(int64_t parts)> provide_state = nullptr;  // Called once the means are chosen.
};

struct FittedPlan {
  Plan plan;
  MemoryReport memory;  // The plan runs once for each of its micro-batches.
};

class Planner {
 public:
  // Of `options` it reads those on backends, threads, precision, optimising, memory and folders.
  Planner(std::shared_ptr<const ModelFiles> model, const SessionOptions& options);

  // Throws, with the smallest budget that would do, if the plan cannot fit.
  FittedPlan plan(const PlanRequest& request);
  // The same, but it takes no memory for weights, and the plan cannot run. `graph` is left as it was planned.
  FittedPlan predict(const PlanRequest& request, Graph& graph);

  // Gives the weights that are loaded on demand what this plan, which should be the largest, leaves of the budget.
  void widen_cache(const PlanRequest& request);

  // For a probe of the model on made-up inputs. Its plans go past the budget, if they must, rather than fail. The next
  // plan is then refused, with a budget that would do for both.
  void probe(const std::function<void()>& work);
  // The job has dropped its plans.
  void forget_plans();
  // Under a budget, frees the workspace, and returns what the heap has spare.
  void rest();

  const std::optional<int64_t>& budget() const { return budget_; }
  const BackendList& backends() const { return backends_; }
  const Placements& placements() const { return placements_; }
  WeightStore& weights() { return store_; }

  const int threads;
  Workspace workspace;  // For a job that runs one plan at a time.

 private:
  friend class BudgetSearch;

  struct Choice {
    int64_t parts = 1;
    int economy = 0;
    bool streams = false;
    Means means = Means::reorder;
    int64_t arena_limit = 0;
    int64_t budget = INT64_MAX;
  };
  struct Drafted {
    MemoryModel model(int threads, bool streams) const { return {draft, holdings, nodes, threads, streams}; }

    Holdings holdings;
    Draft draft;
    int64_t nodes;
  };

  Choice choose(const PlanRequest& request);
  void drop_plans(const PlanRequest& request);
  Drafted draft(const PlanRequest& request, Graph& graph, const Choice& choice, bool is_dry);
  Arrangement arrange(const Workload& workload, Means means, int64_t limit);
  FittedPlan assemble(Drafted drafted, const Choice& choice);
  bool admit(const Drafted& drafted, const Choice& choice);

  std::shared_ptr<const ModelFiles> model_;
  bool optimizes_;
  std::optional<int64_t> budget_;
  Placements placements_;
  BackendList backends_;
  WeightStore store_;
  int64_t model_bytes_ = 0;
  bool has_planned_ = false;
  bool is_probing_ = false;
  int64_t probes_need_ = 0;

  // Of the plans that the job holds together.
  std::unordered_map<Digest, int64_t, Digest::Hash> held_weights_;
  std::vector<int64_t> held_plans_;
  int64_t held_rest_ = 0;
};

}  // namespace dunnock
