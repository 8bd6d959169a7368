#include "plan/partition.h"

#include <unordered_map>

#include "core/check.h"
#include "graph/origins.h"
#include "graph/rewrite.h"
#include "passes/passes.h"
#include "plan/weight_store.h"

namespace dunnock {
namespace {

// Merging nodes with a path between them that leaves the group makes a cycle.
void check_acyclic(const Graph& graph) {
  std::vector<bool> seen(graph.id_limit());
  for (const Node* node : graph.topological_order()) {
    for (const Value input : node->inputs()) {
      if (!seen[input.producer().id()]) fail("its substitutions make a cycle through {}", describe_origin(*node));
    }
    seen[node->id()] = true;
  }
}

// Returns the operations that the backend has to run.
Nodes apply_answer(Graph& graph, const Answer& answer) {
  Nodes taken = answer.untouched;
  for (const Substitution& change : answer.substituted) {
    if (change.kernel) {
      Values operands;
      for (const Use& reader : change.operands) operands.push_back(reader.node->input(reader.index));
      taken.push_back(&substitute(
          change.nodes, std::make_shared<CompiledOp>(change.kernel, change.nodes.back()->output_types()), operands));
      continue;
    }
    for (Node* node : substitute(Subgraph(change.nodes), *change.replacement)) {
      if (node->is_operation()) taken.push_back(node);
    }
  }
  for (Node* node : answer.deleted) {
    graph.replace(node->output(), node->input(0));
    graph.erase(*node);
  }
  check_acyclic(graph);
  return taken;
}

}  // namespace

std::vector<Placement> partition(Graph& graph, std::span<Backend* const> backends, const Terms& terms,
                                 const std::function<KernelPtr(const Node&)>& core_kernel) {
  decompose_where(graph, [&](const Node& node) {
    return std::ranges::none_of(backends, [&](const Backend* backend) { return backend->has_kernel_for(node); });
  });
  fold_constants(graph);
  remove_dead_code(graph);

  std::vector<Placement> placements(graph.id_limit());
  std::unordered_map<const Node*, std::string> reasons;
  Nodes waiting = graph.topological_order();
  for (const Node* node : waiting) placements[node->id()] = {kCore, core_kernel(*node)};
  std::erase_if(waiting, [&](const Node* node) { return !node->is_operation() || placements[node->id()].kernel; });
  for (size_t i = 0; i < backends.size() && !waiting.empty(); ++i) {
    Backend& backend = *backends[i];
    const auto place = [&] { return text("backend '{}'", backend.name()); };
    const Subgraph offered(waiting);
    const Answer answer = backend.take(offered, terms);
    terms.weights.finish();
    const Nodes taken = with_context(place, [&] {
      validate(offered, answer);
      return apply_answer(graph, answer);
    });
    placements.resize(graph.id_limit());
    for (const Node* node : taken) {
      const auto* compiled = node->as<CompiledOp>();
      placements[node->id()] = {backend.name(), compiled ? compiled->kernel : backend.compile(*node), reasons[node]};
    }
    for (const Failure& failure : answer.failed) reasons.emplace(failure.node, text("{}: {}", place(), failure.reason));
    std::erase_if(waiting, [&](const Node* node) { return node->is_erased() || placements[node->id()].kernel; });
  }
  if (!waiting.empty()) {
    unsupported("no backend may run {}: {}", describe_origin(*waiting[0]), reasons[waiting[0]]);
  }
  remove_dead_code(graph);
  placements.resize(graph.id_limit());
  return placements;
}

}  // namespace dunnock
