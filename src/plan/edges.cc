#include "plan/edges.h"

#include "core/check.h"
#include "core/sorting.h"
#include "graph/origins.h"
#include "ops/strided_view.h"
#include "plan/ports.h"

namespace dunnock {
namespace {

// All of one tensor's transfers move the same bytes, so they are only counted.
constexpr int cost_of(EdgeStrategy strategy) {
  constexpr int kCosts[] = {0, 1, 1 << 8, 1 << 20};
  return kCosts[static_cast<int>(strategy)];
}

const Node* changer_of(Value value) {
  for (const Use& use : uses_of(value)) {
    if (static_cast<size_t>(use.index) < use.node->op().changed_inputs()) return use.node;
  }
  return nullptr;
}

// Such memory cannot be lent for the whole run.
bool may_change(Value value) {
  while (is_view(value.producer())) value = value.producer().input(0);
  return produced_by<InputOp>(value) && changer_of(value) != nullptr;
}

std::string side_name(const Node& node) {
  if (node.as<InputOp>() || node.as<OutputOp>()) return node.op().attributes();
  return node.origins.empty() ? std::string(node.op().name()) : join(node.origins);
}

}  // namespace

Edges::Edges(Graph& graph, std::vector<Placement>& placements, std::span<Backend* const> backends) {
  Kinds registry = only_host_;
  for (const Backend* backend : backends) registry.append_range(backend->own_memory);
  if (registry.size() == 1) return;
  for (const Backend* backend : backends) {
    Kinds& kinds = accepted_[backend->name()];
    for (const std::string_view name : backend->accepted_memory) {
      if (const auto found = std::ranges::find(registry, name, &MemoryKind::name); found != registry.end())
        kinds.push_back(*found);
    }
  }
  const Nodes order = graph.topological_order();
  for (const Node* node : order) {
    for (const Value value : node->outputs())
      node->as<ConstantOp>() ? spread_constant(value) : choose(value, placements);
  }
  placements.resize(graph.id_limit());
  for (const Node* node : order) {
    KernelPtr& kernel = placements[node->id()].kernel;
    Kinds kinds;
    for (const Value value : node->inputs()) kinds.push_back(kind_of(value));
    for (const Value value : node->outputs()) kinds.push_back(kind_of(value));
    if (KernelPtr bound = kernel ? kernel->with_memory(kinds) : nullptr) kernel = std::move(bound);
  }
}

const MemoryKind& Edges::kind_of(Value value) const {
  const auto found = kinds_.find(value);
  return found != kinds_.end() ? found->second : MemoryKind::host();
}

void Edges::set_kind(Value value, const MemoryKind& kind) {
  if (!kind.is_host()) kinds_.emplace(value, kind);
}

const Edges::Kinds& Edges::accepted_by(const Node& node) const {
  const auto found = accepted_.find(node.backend);
  return found != accepted_.end() ? found->second : only_host_;
}

Edges::Kinds Edges::candidates_for(Value value) const {
  const Node& producer = value.producer();
  // A view may be an alias.
  if (is_view(producer)) return {kind_of(producer.input(0))};
  if (!producer.as<InputOp>()) return accepted_by(producer);
  Kinds kinds;
  if (const Node* changer = changer_of(value)) {
    kinds = accepted_by(*changer);
  } else {
    for (const Use& use : uses_of(value)) kinds.append_range(accepted_by(*use.node));
    kinds.push_back(MemoryKind::host());
  }
  std::erase_if(kinds, [](const MemoryKind& kind) { return !kind.is_mappable(); });
  return kinds;
}

std::vector<Edges::Route> Edges::routes_from(Value value, const MemoryKind& kind) const {
  std::vector<Route> routes;
  Kinds reached;
  // Readers with a choice come last, so that they can take what the others need anyway.
  std::vector<Use> uses(uses_of(value).begin(), uses_of(value).end());
  sort_rising(uses, [&](const Use& use) { return accepted_by(*use.node).size(); });
  for (const Use& use : uses) {
    Route best = {use, kind,
                  use.node->as<OutputOp>() && kind.is_mappable() ? EdgeStrategy::direct : EdgeStrategy::impossible};
    int least = cost_of(best.strategy);
    for (const MemoryKind& to : accepted_by(*use.node)) {
      EdgeStrategy strategy = kind.strategy_to(to);
      if (strategy == EdgeStrategy::exported && (may_change(value) || value.elements() == 0))
        strategy = kind.is_mappable() && to.is_mappable() ? EdgeStrategy::copied : EdgeStrategy::impossible;
      const int cost = std::ranges::contains(reached, to) && to != kind ? 1 : 2 * cost_of(strategy);
      if (strategy != EdgeStrategy::impossible && cost < least)
        std::tie(best, least) = std::pair(Route{use, to, strategy}, cost);
    }
    if (best.strategy != EdgeStrategy::impossible) reached.push_back(best.kind);
    routes.push_back(best);
  }
  return routes;
}

void Edges::choose(Value value, std::vector<Placement>& placements) {
  const auto cost_in = [&](const MemoryKind& kind) {
    Kinds reached;
    int64_t cost = produced_by<InputOp>(value) ? cost_of(MemoryKind::host().strategy_to(kind)) : 0;
    for (const Route& route : routes_from(value, kind)) {
      const bool is_shared = route.strategy != EdgeStrategy::impossible && std::ranges::contains(reached, route.kind);
      cost += is_shared ? 0 : cost_of(route.strategy);
      cost += route.use.node->as<OutputOp>() ? cost_of(route.kind.strategy_to(MemoryKind::host())) : 0;
      reached.push_back(route.kind);
    }
    return cost;
  };
  const Kinds candidates = candidates_for(value);
  require(!candidates.empty(), "{} has no kind of memory to lie in", describe_origin(value.producer()));
  const MemoryKind kind = std::ranges::min(candidates, {}, cost_in);
  set_kind(value, kind);

  Values moved;
  for (const Route& route : routes_from(value, kind)) {
    require(route.strategy != EdgeStrategy::impossible, "{} cannot reach the result of {} in the memory '{}'",
            describe_origin(*route.use.node), describe_origin(value.producer()), kind.name());
    if (route.strategy == EdgeStrategy::direct) continue;
    auto found = std::ranges::find(moved, route.kind, [&](Value other) { return kind_of(other); });
    if (found == moved.end()) {
      const bool imports = route.strategy == EdgeStrategy::exported;
      Node& transfer = add_node(std::make_shared<Transfer>(imports, kind.name(), route.kind.name()), {value});
      transfer.origins = value.producer().origins;
      transfer.backend = kCore;
      placements.resize(value.graph().id_limit());
      if (!imports) placements[transfer.id()].kernel = copy_kernel(kind, route.kind, value.type().bytes(), "copy");
      set_kind(transfer.output(), route.kind);
      found = moved.insert(found, transfer.output());
    }
    value.graph().redirect(route.use, *found);
  }
}

// It is written once to each kind that reads it, when the plan is made.
void Edges::spread_constant(Value constant) {
  Values copies;
  for (const Use& use : std::vector(uses_of(constant).begin(), uses_of(constant).end())) {
    const Kinds& kinds = accepted_by(*use.node);
    const auto kind = std::ranges::find_if(kinds, &MemoryKind::is_mappable);
    require(kind != kinds.end(), "backend '{}' takes no kind of memory that can hold a constant", use.node->backend);
    if (kind->is_host()) continue;
    auto found = std::ranges::find(copies, *kind, [&](Value other) { return kind_of(other); });
    if (found == copies.end()) {
      found = copies.insert(found, constant.graph().add(constant.producer().shared_op(), {}).output());
      set_kind(*found, *kind);
    }
    constant.graph().redirect(use, *found);
  }
}

std::vector<EdgeRecord> Edges::records(const Graph& graph) const {
  std::vector<EdgeRecord> all;
  const auto is_end = [](const Node& node) { return !node.is_operation(); };
  for (const Node* reader : graph.topological_order()) {
    for (const Value value : reader->as<Transfer>() ? Inputs() : reader->inputs()) {
      const auto* transfer = produced_by<Transfer>(value);
      const Node& source = (transfer != nullptr ? value.producer().input(0) : value).producer();
      const bool crosses =
          is_end(source) || is_end(*reader) ? !kind_of(value).is_host() : source.backend != reader->backend;
      if (source.as<ConstantOp>() || (!crosses && transfer == nullptr)) continue;
      all.push_back({side_name(source), std::string(source.backend), side_name(*reader), std::string(reader->backend),
                     transfer == nullptr   ? "direct"
                     : transfer->is_import ? "export"
                                           : "copy",
                     std::string(kind_of(value).name()), value.type().bytes()});
    }
  }
  return all;
}

}  // namespace dunnock
