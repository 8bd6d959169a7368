#include "runtime/planner.h"

#include <malloc.h>
#include <unistd.h>

#include "passes/passes.h"
#include "runtime/budget_search.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;

// Packing a weight needs its source too, so even with no budget a matrix has at most this share of the model.
constexpr int64_t kLargestShare = 8;
constexpr int64_t kUnsplitBytes = 8 << 20;

fs::path swap_folder(const SessionOptions& options) {
  const char* temporary = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  if (!options.swap_dir.empty()) return options.swap_dir;
  if (!options.cache_dir.empty() && access(options.cache_dir.c_str(), W_OK) == 0) return options.cache_dir;
  return temporary != nullptr && *temporary != 0 ? temporary : "/var/tmp";
}

std::shared_ptr<DiskCache> open_cache(const ModelFiles& model, const fs::path& folder,
                                      std::span<Backend* const> backends) {
  Digest version = model.content.value_or(model.file.identity_of(model.file.view()));
  if (!model.content) {
    for (const auto& [name, constant] : model.stored_tensors()) version = version.then(constant->identity());
  }
  std::error_code ignored;
  Digest subject =
      model.file.is_mapped() ? Digest{}.then(fs::absolute(model.label, ignored).native(), model.signature) : version;
  for (const Backend* backend : backends) subject = subject.then(backend->device());
  return std::make_shared<DiskCache>(folder, subject, version);
}

WeightStore open_store(const ModelFiles& model, const SessionOptions& options, int threads,
                       std::span<Backend* const> backends) {
  const auto cache = options.cache_dir.empty() ? nullptr : open_cache(model, options.cache_dir, backends);
  return WeightStore({threads, options.memory_budget.has_value(), model.family, swap_folder(options), cache});
}

}  // namespace

Planner::Planner(std::shared_ptr<const ModelFiles> model, const SessionOptions& options)
    : threads(thread_count(options.threads)),
      model_(std::move(model)),
      optimizes_(options.optimize),
      budget_(options.memory_budget),
      placements_(options.placements),
      backends_(options, threads),
      store_(open_store(*model_, options, threads, backends_.all())) {
  if (!budget_) return;
  for (const auto& [name, constant] : model_->stored_tensors())
    model_bytes_ += constant->is_resident() ? constant->type().bytes() : 0;
}

Planner::Drafted Planner::draft(const PlanRequest& request, Graph& graph, const Choice& choice, bool is_dry) try {
  store_.is_dry = is_dry;
  store_.notes.is_plan_cached = request.is_cached;
  if (!has_planned_) store_.check_ahead();
  // Most jobs plan once. One that goes on to new shapes is quicker on the heap.
  const bool is_frugal = budget_ || !has_planned_;
  const std::optional<TemporaryMemory> temporaries = is_frugal ? std::make_optional<TemporaryMemory>() : std::nullopt;
  Holdings holdings = request.build(graph, choice.parts);
  holdings.has_gradients = request.has_gradients;
  holdings.model += model_bytes_;
  // A probe holds the inputs and the results of a batch twice as large.
  for (size_t i = 0; is_probing_ && i < std::min(graph.inputs().size(), holdings.first_state); ++i)
    holdings.data += 2 * graph.inputs()[i]->output().type().bytes();
  for (size_t i = 0; is_probing_ && i < graph.outputs().size(); ++i)
    holdings.data += graph.outputs()[i]->input(0).type().bytes();
  holdings.entries += model_->entries;
  // What lowering has read of the file would otherwise stay.
  if (is_frugal) model_->file.release(model_->file.view());
  const Economy& economy = kEconomies[choice.economy];
  const int64_t largest_matrix = std::max(model_->file_bytes / kLargestShare, kUnsplitBytes);
  if (choice.economy > 0 && request.has_gradients) compact_masks(graph);
  if (optimizes_) split_large_layers(graph, std::min(largest_matrix, economy.largest_weights), economy.largest_weights);
  Draft draft(graph, backends_.all(), {store_, economy, placements_}, optimizes_, holdings.first_state);
  holdings.model += store_.on_demand ? store_.on_demand->bytes() : 0;
  return {holdings, std::move(draft), graph.id_limit()};
} catch (...) {
  store_.abandon();
  throw;
}

Arrangement Planner::arrange(const Workload& workload, Means means, int64_t limit) {
  return optimizes_ ? Arrangement::find(workload, means, limit, store_.notes) : Arrangement::plain(workload);
}

FittedPlan Planner::assemble(Drafted drafted, const Choice& choice) {
  const Arrangement arrangement = arrange(drafted.draft.workload, choice.means, choice.arena_limit);
  const MemoryModel model = drafted.model(threads, choice.streams);
  const std::vector<bool> streamed = model.streamed(choice.budget, arrangement.bytes);
  MemoryReport memory = model.report(arrangement, streamed);
  memory.micro_batches = choice.parts;
  return {Plan(std::move(drafted.draft), arrangement, store_, streamed), memory};
}

// True if the plan fits beside those that the job holds. They share their workspace, and what weights they have in
// common.
bool Planner::admit(const Drafted& drafted, const Choice& choice) {
  const MemoryModel model = drafted.model(threads, choice.streams);
  int64_t rest =
      model.least(arrange(drafted.draft.workload, choice.means, choice.arena_limit).bytes) - model.plan_bytes();
  for (const Draft::Weight& weight : drafted.draft.weights) {
    if (weight.input >= 0) continue;
    rest -= weight.bytes;
    held_weights_[weight.identity] = weight.bytes;
  }
  held_rest_ = std::max(held_rest_, rest);
  held_plans_.push_back(model.plan_bytes());
  int64_t total = held_rest_;
  for (const auto& [identity, bytes] : held_weights_) total += bytes;
  for (const int64_t bytes : held_plans_) total += bytes;
  return held_plans_.size() == 1 || (!choice.streams && total <= choice.budget);
}

// A plan that streams fills the budget with the weights that it keeps, which leaves no room to make another.
Planner::Choice Planner::choose(const PlanRequest& request) {
  rest();
  if (store_.is_streaming()) drop_plans(request);
  return BudgetSearch(*this, request).choose();
}

void Planner::drop_plans(const PlanRequest& request) {
  forget_plans();
  request.drop_plans();
}

FittedPlan Planner::plan(const PlanRequest& request) {
  Choice choice;
  if (budget_) {
    choice = choose(request);
    Graph trial;
    const Drafted drafted = draft(request, trial, choice, true);
    if (!admit(drafted, choice)) {
      drop_plans(request);
      admit(drafted, choice);
    }
    rest();
    if (choice.streams) store_.start_streaming();
  }
  if (request.provide_state) request.provide_state(choice.parts);
  FittedPlan fitted = assemble(draft(request, *std::make_unique<Graph>(), choice, false), choice);
  if (is_probing_ && budget_) probes_need_ = std::max(probes_need_, choice.budget);
  has_planned_ = true;
  store_.publish();
  rest();
  return fitted;
}

FittedPlan Planner::predict(const PlanRequest& request, Graph& graph) {
  const Choice choice = budget_ ? choose(request) : Choice();
  return assemble(draft(request, graph, choice, true), choice);
}

void Planner::widen_cache(const PlanRequest& request) {
  if (!budget_) return;
  Graph graph;
  const MemoryReport memory = predict(request, graph).memory;
  // The rest is for the job's other plans.
  if (memory.streamed == 0)
    store_.on_demand->widen(std::min((*budget_ - memory.total) * 9 / 10, model_->file_bytes * 2));
}

void Planner::probe(const std::function<void()>& work) {
  is_probing_ = true;
  try {
    work();
  } catch (...) {
    is_probing_ = false;
    throw;
  }
  is_probing_ = false;
}

void Planner::forget_plans() {
  held_weights_.clear();
  held_plans_.clear();
  held_rest_ = 0;
  store_.start_new_slab();
}

void Planner::rest() {
  if (!budget_) return;
  workspace = {};
  malloc_trim(0);
}

}  // namespace dunnock
