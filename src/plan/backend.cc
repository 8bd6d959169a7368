#include "plan/backend.h"

#include "core/check.h"
#include "graph/origins.h"

namespace dunnock {

Substitution Substitution::compiled(Nodes nodes, const Values& operands, KernelPtr kernel) {
  std::vector<Use> readers;
  readers.reserve(operands.size());
  for (const Value operand : operands) {
    const auto reads_it = [&](const Node* node) { return std::ranges::count(node->inputs(), operand) > 0; };
    const auto reader = std::ranges::find_if(nodes, reads_it);
    require(reader != nodes.end() && std::ranges::count(nodes, &operand.producer()) == 0,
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
}

}  // namespace dunnock
