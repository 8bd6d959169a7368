#include "plan/backend.h"

#include "core/check.h"
#include "graph/origins.h"

namespace dunnock {

Substitution Substitution::compiled(Nodes nodes, const Values& operands, KernelPtr kernel) {
  const Subgraph part(nodes);
  std::unique_ptr<Graph> graph = part.start_replacement();
  const Values boundary = part.inputs();
  Values mapped;
  for (const Value operand : operands) {
    mapped.push_back(graph->inputs().at(std::ranges::find(boundary, operand) - boundary.begin())->output());
  }
  const Node& node = graph->add(std::make_shared<CompiledOp>(std::move(kernel), nodes.back()->output_types()), mapped);
  for (const Value result : part.outputs())
    graph->add_output(std::to_string(result.index()), node.output(result.index()));
  return {std::move(nodes), std::move(graph)};
}

void validate(const Subgraph& offered, const Answer& answer) {
  std::unordered_set<const Node*> seen;
  const auto account = [&](const Node* node) {
    if (!offered.contains(*node)) fail("it answered for {}, which it was not offered", describe_origin(*node));
    if (!seen.insert(node).second) fail("it answered twice for {}", describe_origin(*node));
  };
  for (const Substitution& change : answer.substituted) {
    require(!change.nodes.empty() && change.replacement, "it gave an empty substitution");
    std::ranges::for_each(change.nodes, account);
    Subgraph(change.nodes).check_replacement(*change.replacement);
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
}

}  // namespace dunnock
