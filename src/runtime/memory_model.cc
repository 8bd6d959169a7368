#include "runtime/memory_model.h"

#include <numeric>

#include "core/file.h"
#include "core/sorting.h"
#include "plan/weight_store.h"

namespace dunnock {
namespace {

// These were measured, and then rounded up. The first has the pages of our code, and a huge page's slack.
constexpr int64_t kCodeBytes = 6 << 20;
constexpr int64_t kThreadBytes = 96 << 10;
constexpr int64_t kEntryBytes = 1024;
// For each node of a graph: what its plan keeps, and what planning takes besides.
constexpr int64_t kKeptNodeBytes = 512;
constexpr int64_t kKeptTrainingNodeBytes = 1408;  // Fewer nodes share a kernel.
constexpr int64_t kPlannedNodeBytes = 1536;

}  // namespace

int64_t program_bytes(int threads, int64_t entries) {
  return kCodeBytes + threads * kThreadBytes + entries * kEntryBytes;
}

MemoryModel::MemoryModel(const Draft& draft, const Holdings& holdings, int64_t nodes, int threads, bool streams)
    : draft_(draft),
      streams_(streams),
      loading_(holdings.transient),
      plan_bytes_(nodes * (holdings.has_gradients ? kKeptTrainingNodeBytes : kKeptNodeBytes)) {
  base_.weights = holdings.model;
  base_.scratch = draft.scratch_bytes();
  base_.data = holdings.data;
  base_.program = program_bytes(threads, holdings.entries) + plan_bytes_;
  base_.tables = draft.table_bytes;
  for (const Port& port : draft.ports)
    (port.kind.is_host() ? base_.scratch : base_.device) += port.role == Port::Role::imported ? 0 : port.bytes;
  for (const int64_t bytes : holdings.state)
    base_.state += streams && bytes >= kMinStoredBytes ? 0 : round_up(bytes, kCacheLine);
  for (const Draft::Weight& weight : draft.weights) {
    if (weight.input >= 0) continue;
    base_.weights += is_large(weight) ? 0 : round_up(weight.bytes, kCacheLine);
    base_.enlarged_weights += weight.enlargement;
    loading_ = std::max(loading_, weight.working_bytes + (is_large(weight) ? weight.bytes : 0));
  }
  loading_ += nodes * kPlannedNodeBytes;
  for (const Draft::Step& step : draft.steps) {
    int64_t bytes = 0;
    for (const int weight : step.weights)
      bytes += is_large(draft.weights[weight]) ? round_up(draft.weights[weight].bytes, page_bytes()) : 0;
    base_.window = std::max(base_.window, bytes);
  }
}

bool MemoryModel::is_large(const Draft::Weight& weight) const {
  return streams_ && weight.bytes >= kMinStoredBytes;
}

int64_t MemoryModel::least(int64_t arena_bytes) const {
  return fixed() + std::max(loading_, base_.window + base_.scratch + arena_bytes);
}

int64_t MemoryModel::arena_limit(int64_t budget) const {
  return least(0) > budget ? -1 : budget - fixed() - base_.window - base_.scratch;
}

// What is left of the budget keeps the weights that would move most often.
std::vector<bool> MemoryModel::streamed(int64_t budget, int64_t arena_bytes) const {
  const std::vector<Draft::Weight>& weights = draft_.weights;
  std::vector<bool> marks(streams_ ? weights.size() : 0);
  std::vector<int> order(marks.size());
  std::ranges::iota(order, 0);
  sort_falling(order, [&](int i) { return weights[i].uses * (weights[i].is_written ? 4 : 1); });
  int64_t room = arena_limit(budget) - arena_bytes;
  for (const int i : order) {
    const int64_t bytes = is_large(weights[i]) ? round_up(weights[i].bytes, page_bytes()) : 0;
    marks[i] = bytes > 0 && bytes > room;
    room -= marks[i] ? 0 : bytes;
  }
  return marks;
}

MemoryReport MemoryModel::report(const Arrangement& arrangement, const std::vector<bool>& streamed) const {
  MemoryReport report = base_;
  report.arena = arrangement.bytes;
  report.peak_live = arrangement.peak_live;
  int64_t kept = 0;
  for (size_t i = 0; i < streamed.size(); ++i) {
    const Draft::Weight& weight = draft_.weights[i];
    if (!is_large(weight)) continue;
    (streamed[i] ? report.streamed : weight.input < 0 ? report.weights : report.state) += weight.bytes;
    kept += streamed[i] ? 0 : weight.bytes;
  }
  const int64_t running = kept + report.window + report.scratch + report.arena;
  report.loading = std::max<int64_t>(loading_ - running, 0);
  report.total = fixed() + running + report.loading;
  std::vector<bool> has_run(draft_.steps.size());
  for (const auto [kind, index] : arrangement.order) {
    if (kind == Action::Kind::save) report.swapped += draft_.workload.bytes[index];
    if (kind != Action::Kind::run) continue;
    report.recomputed_steps += has_run[index] ? 1 : 0;
    has_run[index] = true;
  }
  return report;
}

}  // namespace dunnock
