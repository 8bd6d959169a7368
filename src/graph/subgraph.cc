#include "graph/subgraph.h"

#include <ranges>

#include "core/check.h"
#include "graph/origins.h"

namespace dunnock {
namespace {

struct AddedNodes final : GraphObserver {
  using GraphObserver::GraphObserver;
  void on_added(Node& node) override { nodes.push_back(&node); }

  Nodes nodes;
};

}  // namespace

Subgraph::Subgraph(Nodes nodes) : nodes_(std::move(nodes)) {
  sorted_ids_.reserve(nodes_.size());
  for (const Node* node : nodes_) sorted_ids_.push_back(node->id());
  std::sort(sorted_ids_.begin(), sorted_ids_.end());
}

bool Subgraph::contains(const Node& node) const {
  return std::binary_search(sorted_ids_.begin(), sorted_ids_.end(), node.id());
}

Values Subgraph::inputs() const {
  std::array<std::byte, 1024> room;
  std::pmr::monotonic_buffer_resource arena(room.data(), room.size());
  std::pmr::unordered_set<Value, ValueHash> seen(&arena);
  Values values;
  values.reserve(8);
  for (const Node* node : nodes_) {
    for (const Value input : node->inputs()) {
      if (!contains(input.producer()) && seen.insert(input).second) values.push_back(input);
    }
  }
  return values;
}

Values Subgraph::outputs() const {
  Values values;
  const auto is_outside = [&](const Use& use) { return !contains(*use.node); };
  for (const Node* node : nodes_) {
    for (int i = 0; i < node->output_count(); ++i) {
      if (std::any_of(node->uses(i).begin(), node->uses(i).end(), is_outside)) values.push_back(node->output(i));
    }
  }
  return values;
}

std::unique_ptr<Graph> Subgraph::start_replacement() const {
  auto graph = std::make_unique<Graph>();
  for (const Value input : inputs()) graph->add_input(std::to_string(graph->inputs().size()), input.type());
  return graph;
}

void Subgraph::check_replacement(const Graph& replacement) const {
  const Values read = inputs();
  const Values written = outputs();
  const auto type_of = [](Value value) -> const TensorType& { return value.type(); };
  const auto taken = [](const Node* input) -> const TensorType& { return input->output().type(); };
  const auto given = [](const Node* output) -> const TensorType& { return output->input(0).type(); };
  if (std::ranges::equal(replacement.inputs(), read, {}, taken, type_of) &&
      std::ranges::equal(replacement.outputs(), written, {}, given, type_of)) {
    return;
  }
  const auto list = [](const auto& items, auto type) {
    return join(items, ", ", [&](const auto& item) { return to_string(type(item)); });
  };
  fail("a replacement maps ({}) to ({}), but the nodes that it replaces map ({}) to ({})",
       list(replacement.inputs(), taken), list(replacement.outputs(), given), list(read, type_of),
       list(written, type_of));
}

Nodes substitute(const Subgraph& part, const Graph& replacement) {
  require(!part.nodes().empty(), "there are no nodes to replace");
  part.check_replacement(replacement);
  Graph& graph = part.nodes()[0]->graph();
  const Values old_results = part.outputs();
  AddedNodes added(graph);
  OriginTracker origins(graph);
  const Values new_results = graph.inline_graph(replacement, part.inputs());
  for (size_t i = 0; i < old_results.size(); ++i) graph.replace(old_results[i], new_results[i]);
  for (const auto& node : part.nodes() | std::views::reverse) graph.erase(*node);
  origins.commit();
  return std::move(added.nodes);
}

Node& substitute(const Nodes& part, OpPtr op, Values operands) {
  Graph& graph = part[0]->graph();
  OriginTracker origins(graph);
  Node& added = graph.add(std::move(op), std::move(operands));
  for (int i = 0; i < added.output_count(); ++i) graph.replace(part.back()->output(i), added.output(i));
  for (const auto& node : part | std::views::reverse) graph.erase(*node);
  origins.commit();
  return added;
}

}  // namespace dunnock
