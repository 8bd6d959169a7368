#include "plan/backend.h"

#include <numeric>
#include <ranges>

#include "core/check.h"
#include "graph/origins.h"

namespace dunnock {
namespace {

// Merging nodes with a path between them that leaves the group makes a cycle. A group goes by the id of its first node.
void check_acyclic(const Graph& graph, const std::vector<Substitution>& changes) {
  std::vector<int> groups(graph.id_limit());
  std::ranges::iota(groups, 0);
  std::vector<const Nodes*> members(graph.id_limit());
  for (const Substitution& change : changes) {
    members[change.nodes[0]->id()] = &change.nodes;
    for (const Node* node : change.nodes) groups[node->id()] = change.nodes[0]->id();
  }
  const Nodes order = graph.topological_order();
  std::vector<int> readers(graph.id_limit());
  const auto for_sources = [&](const Node* node, auto visit) {
    for (const Value input : node->inputs()) {
      if (groups[input.producer().id()] != groups[node->id()]) visit(groups[input.producer().id()], input.producer());
    }
  };
  for (const Node* node : order) for_sources(node, [&](int group, Node&) { ++readers[group]; });
  Nodes unread;
  std::ranges::copy_if(order, std::back_inserter(unread),
                       [&](const Node* node) { return groups[node->id()] == node->id() && readers[node->id()] == 0; });
  while (!unread.empty()) {
    Node* const next = unread.back();
    unread.pop_back();
    const Nodes* group = members[groups[next->id()]];
    for (const Node* node : group != nullptr ? std::span(*group) : std::span(&next, 1)) {
      for_sources(node, [&](int source, Node& producer) {
        if (--readers[source] == 0) unread.push_back(&producer);
      });
    }
  }
  for (const auto& node : order | std::views::reverse) {
    if (readers[groups[node->id()]] > 0) fail("its substitutions make a cycle through {}", describe_origin(*node));
  }
}

}  // namespace

Substitution Substitution::compiled(Nodes nodes, const Values& operands, KernelPtr kernel) {
  std::vector<Use> readers;
  readers.reserve(operands.size());
  for (const Value operand : operands) {
    const auto reads_it = [&](const Node* node) { return std::ranges::contains(node->inputs(), operand); };
    const auto reader = std::ranges::find_if(nodes, reads_it);
    require(reader != nodes.end() && !std::ranges::contains(nodes, &operand.producer()),
            "a kernel has an operand that its nodes do not read from outside");
    readers.push_back(
        {*reader, static_cast<int>(std::ranges::find((*reader)->inputs(), operand) - (*reader)->inputs().begin())});
  }
  return {std::move(nodes), nullptr, std::move(kernel), std::move(readers)};
}

void validate(const Subgraph& offered, const Answer& answer) {
  std::unordered_set<const Node*> seen;
  const auto account = [&](const Node* node) {
    if (!offered.contains(*node)) fail("it answered for {}, which it was not offered", describe_origin(*node));
    if (!seen.insert(node).second) fail("it answered twice for {}", describe_origin(*node));
  };
  for (const Substitution& change : answer.substituted) {
    require(!change.nodes.empty() && (change.replacement || change.kernel), "it gave an empty substitution");
    std::ranges::for_each(change.nodes, account);
    const Subgraph part(change.nodes);
    if (change.replacement) part.check_replacement(*change.replacement);
    for (const Value result : change.replacement ? Values() : part.outputs())
      require(&result.producer() == change.nodes.back(), "its kernel does not give the result of {}",
              result.producer().op().name());
  }
  for (const Node* node : answer.deleted) {
    account(node);
    const bool is_identity =
        node->output_count() == 1 && node->input(0) && node->input(0).type() == node->output().type();
    if (!is_identity) fail("it deleted {}, which changes its input's type", describe_origin(*node));
  }
  std::ranges::for_each(answer.untouched, account);
  for (const Failure& failure : answer.failed) account(failure.node);
  for (const Node* node : offered.nodes()) {
    if (!seen.contains(node)) fail("it gave no answer for {}", describe_origin(*node));
  }
  if (!answer.substituted.empty()) check_acyclic(offered.nodes()[0]->graph(), answer.substituted);
}

}  // namespace dunnock
