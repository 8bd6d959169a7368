#include <ranges>

#include "eval/known.h"
#include "ops/indexing.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// A table of position embeddings is about this large or larger.
constexpr int64_t kLargeTable = 1 << 14;

bool looks_up_large_table(const Node& node) {
  const Node& source = node.as<Reshape>() ? node.input(0).producer() : node;
  return source.as<Gather>() && produced_by<ConstantOp>(source.input(0)) && source.input(0).elements() >= kLargeTable;
}

}  // namespace

bool fold_constants(Graph& graph) {
  const Nodes order = graph.topological_order();
  // The rows that a lookup takes differ from shape to shape. It is left to the run, or each plan would hold a copy.
  std::vector<bool> is_left(graph.id_limit());
  const auto is_read_by_run = [&](const Use& use) { return !use.node->is_constant() || is_left[use.node->id()]; };
  const auto needs_no_constant = [&](const Use& use) {
    return is_read_by_run(use) && (is_elementwise(*use.node) || use.node->as<Reshape>());
  };
  Nodes replaced;
  for (const auto& next : order | std::views::reverse) {
    Node& node = *next;
    if (node.as<ConstantOp>()) continue;
    is_left[node.id()] = node.is_constant() && looks_up_large_table(node) &&
                         node.output().elements() > Constant::kSmallElements && !node.uses().empty() &&
                         std::ranges::all_of(node.uses(), needs_no_constant);
    for (int i = 0; i < node.output_count() && !is_left[node.id()]; ++i) {
      const Value value = node.output(i);
      if (!is_constant(value) || std::ranges::none_of(node.uses(i), is_read_by_run)) continue;
      graph.replace(value, graph.add_constant(constant_of(value)));
      replaced.push_back(&node);
    }
  }
  for (Node* node : replaced) graph.erase_if_unused(*node);
  return !replaced.empty();
}

}  // namespace dunnock
