#include "graph/subgraph.h"

#include "core/check.h"
#include "graph/origins.h"

namespace dunnock {
namespace {

struct AddedNodes final : GraphObserver {
  using GraphObserver::GraphObserver;
  void on_added(Node& node) override { nodes.push_back(&node); }

  Nodes nodes;
};

Types types_of(const Values& values) {
  Types types;
  for (const Value value : values) types.push_back(value.type());
  return types;
}

}  // namespace

Subgraph::Subgraph(Nodes nodes) : nodes_(std::move(nodes)) {
  for (const Node* node : nodes_) sorted_ids_.push_back(node->id());
  std::sort(sorted_ids_.begin(), sorted_ids_.end());
}

bool Subgraph::contains(const Node& node) const {
  return std::binary_search(sorted_ids_.begin(), sorted_ids_.end(), node.id());
}

Values Subgraph::inputs() const {
  Values values;
  std::unordered_set<Value, ValueHash> seen;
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
  Types taken;
  Types given;
  for (const Node* input : replacement.inputs()) taken.push_back(input->output().type());
  for (const Node* output : replacement.outputs()) given.push_back(output->input(0).type());
  const Types read = types_of(inputs());
  const Types written = types_of(outputs());
  if (taken == read && given == written) return;
  fail("a replacement maps ({}) to ({}), but the nodes that it replaces map ({}) to ({})", join(taken), join(given),
       join(read), join(written));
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
  for (auto node = part.nodes().rbegin(); node != part.nodes().rend(); ++node) graph.erase(**node);
  origins.commit();
  return std::move(added.nodes);
}

}  // namespace dunnock
