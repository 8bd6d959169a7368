#include "plan/screening.h"

#include <unordered_map>

#include "core/check.h"
#include "core/disjoint_sets.h"
#include "graph/rewrite.h"
#include "ops/attention.h"
#include "ops/control_flow.h"
#include "ops/decoding.h"
#include "ops/gradients.h"
#include "ops/integer_layers.h"
#include "ops/matmul.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

bool matches(const Node& node, const std::string& glob) {
  return std::ranges::any_of(node.origins,
                             [&](std::string_view name) { return matches_glob(std::string(name), glob); });
}

// The position of the backend that the user has placed the node on, or -1.
int placed_on(const Node& node, std::span<Backend* const> backends, const Terms& terms) {
  for (const auto& [glob, name] : terms.placements) {
    if (matches(node, glob))
      return static_cast<int>(std::ranges::find(backends, name, &Backend::name) - backends.begin());
  }
  return -1;
}

// A composite is tried in parts, in a graph of its own.
std::string refusal_of(const Backend& backend, const Node& node) {
  std::string reason = backend.refusal(node);
  if (reason.empty() || !node.op().is_composite()) return reason;
  Graph parts;
  Values operands;
  for (const Value input : node.inputs()) {
    const auto* stored = produced_by<ConstantOp>(input);
    operands.push_back(stored != nullptr ? parts.add_constant(stored->constant)
                                         : parts.add_input(std::to_string(operands.size()), input.type()));
  }
  for (const Value result : node.op().decompose(operands))
    parts.add_output(std::to_string(parts.outputs().size()), result);
  decompose_where(parts, [&](const Node& part) { return !backend.has_kernel_for(part); });
  fold_constants(parts);
  remove_dead_code(parts);
  for (const Node* part : parts.topological_order()) {
    reason = part->is_operation() ? backend.refusal(*part) : std::string();
    if (!reason.empty()) return reason;
  }
  return {};
}

double host_seconds(const Node& node) {
  double bytes = 0;
  for (const Value value : node.inputs()) bytes += static_cast<double>(value.type().bytes());
  for (const Value value : node.outputs()) bytes += static_cast<double>(value.type().bytes());
  return bytes / kBytesPerSecond + flops_of(node) / kFlopsPerSecond;
}

// True if the host would be done with the island before its tensors had crossed to and from the other backends.
bool is_too_small(const Nodes& island, const Subgraph& accepted, const Backend& backend) {
  const auto is_elsewhere = [&](const Node& node) { return node.is_operation() && !accepted.contains(node); };
  const auto crossing = [&](Value value) {
    return backend.crossing_seconds + static_cast<double>(value.type().bytes()) / kBytesPerSecond;
  };
  const Subgraph part(island);
  double seconds = 0;
  for (const Value input : part.inputs()) seconds += is_elsewhere(input.producer()) ? crossing(input) : 0;
  for (const Value result : part.outputs()) {
    const bool leaves = std::ranges::any_of(uses_of(result), [&](const Use& use) { return is_elsewhere(*use.node); });
    seconds += leaves ? crossing(result) : 0;
  }
  for (const Node* node : island) seconds -= host_seconds(*node);
  return seconds > 0;
}

}  // namespace

double flops_of(const Node& node) {
  int64_t depth = 0;  // Of the sum behind each element of the result.
  if (layer_of<MatMul>(node) != nullptr || node.as<StoredMatMul>()) depth = node.input(0).dim(-1);
  if (layer_of<Conv>(node) != nullptr || layer_of<ConvTranspose>(node) != nullptr)
    depth = node.input(1).shape().product(1, node.input(1).rank());
  if (const auto* spread = layer_of<ConvTranspose>(node)) depth /= spread->window.stride.product();
  if (node.as<WeightGradient>()) depth = node.input(1).shape().product(0, node.input(1).rank() - 1);
  if (node.as<Attention>()) depth = 2 * node.input(1).dim(1);
  return 2 * static_cast<double>(depth) * static_cast<double>(node.output().elements());
}

// A node's level counts how often a path to it has left the set. No path leaves a level and returns to it.
std::vector<Nodes> acyclic_partitions(const Nodes& nodes) {
  if (nodes.empty()) return {};
  const Graph& graph = nodes[0]->graph();
  std::vector<bool> is_member(graph.id_limit());
  for (const Node* node : nodes) is_member[node->id()] = true;
  std::vector<int> levels(graph.id_limit());
  DisjointSets sets(graph.id_limit());
  for (const Node* node : graph.topological_order()) {
    const int id = node->id();
    for (const Value input : node->inputs()) {
      const int source = input.producer().id();
      levels[id] = std::max(levels[id], levels[source] + (is_member[source] && !is_member[id] ? 1 : 0));
    }
    for (const Value input : node->inputs()) {
      const int source = input.producer().id();
      const bool links = is_member[source] || produced_by<InputOp>(input);
      if (is_member[id] && links && levels[source] == levels[id]) sets.join(source, id);
    }
  }
  std::vector<Nodes> partitions;
  std::unordered_map<int, size_t> numbers;
  for (Node* node : nodes) {
    const auto [entry, is_new] = numbers.emplace(sets.root(node->id()), partitions.size());
    if (is_new) partitions.emplace_back();
    partitions[entry->second].push_back(node);
  }
  return partitions;
}

std::vector<Failure> screen(const Nodes& waiting, std::span<Backend* const> backends, size_t turn, const Terms& terms) {
  const Backend& backend = *backends[turn];
  const auto own = static_cast<int>(turn);
  std::vector<Failure> kept;
  Nodes accepted;
  for (Node* node : waiting) {
    const int place = placed_on(*node, backends, terms);
    if (place > own || (place != own && backend.takes_only_placed)) {
      kept.push_back({node, ""});
    } else if (std::string reason = refusal_of(backend, *node); !reason.empty()) {
      kept.push_back({node, std::move(reason)});
    } else {
      accepted.push_back(node);
    }
  }
  // The last backend is the slow one.
  if (backend.crossing_seconds == 0 || turn + 2 >= backends.size()) return kept;
  const Subgraph all(accepted);
  for (const Nodes& island : acyclic_partitions(accepted)) {
    const auto is_placed = [&](const Node* node) { return placed_on(*node, backends, terms) == own; };
    if (std::ranges::any_of(island, is_placed) || !is_too_small(island, all, backend)) continue;
    for (Node* node : island) kept.push_back({node, "its island is too small to repay the transfers"});
  }
  return kept;
}

void check_placements(const Graph& graph, const Placements& placements) {
  for (const auto& [glob, backend] : placements) {
    const auto may_match = [&glob = glob](const Node* node) {
      return node->as<If>() || node->as<Loop>() || matches(*node, glob);
    };
    require(std::ranges::any_of(graph.topological_order(), may_match),
            "no node that runs matches '{}', which is to go to {}; `dunnock inspect --graph` shows their names", glob,
            backend);
  }
}

}  // namespace dunnock
