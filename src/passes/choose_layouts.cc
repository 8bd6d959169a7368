// A region is a connected set of nodes that work in any order of axes. Each region takes the order that leaves the
// fewest elements to transpose at its edges. Convolutions are channels-last, so between them everything else is too.
#include <unordered_map>

#include "core/axes.h"
#include "core/disjoint_sets.h"
#include "graph/subgraph.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// A transpose that only moves axes of size 1 is free, but keeps its neighbours from fusing.
constexpr double kFreeTransposeCost = 0.5;
// On a tie the transpose goes after a region, so that the region can fuse with what feeds it.
constexpr double kEntryPenalty = 1.01;

OpPtr transposed_op(const Node& node, const Dims& order) {
  return is_elementwise(node) ? node.shared_op() : node.op().transposed(node.inputs(), order);
}

bool takes_any_layout(const Node& node) {
  if (node.is_constant() || node.output_count() != 1 || node.inputs().empty() || node.output().rank() < 2) return false;
  return transposed_op(node, Dims::iota(node.output().rank())) != nullptr;
}

// Index vectors and fill values have a lower rank, and stay as they are.
bool follows_layout(Value input, int rank) {
  return input.rank() == rank;
}

std::vector<Nodes> find_regions(const Graph& graph) {
  DisjointSets sets(graph.id_limit());
  Nodes members = graph.topological_order();
  std::erase_if(members, [](const Node* node) { return !takes_any_layout(*node); });
  // Joining through every input also joins the readers of one transpose, who can only be rid of it together.
  for (const Node* node : members) {
    for (const Value input : node->inputs()) {
      const bool joins =
          follows_layout(input, node->output().rank()) && !is_constant(input) && input.producer().output_count() == 1;
      if (joins) sets.join(input.producer().id(), node->id());
    }
  }
  std::vector<Nodes> regions;
  std::unordered_map<int, size_t> position;
  for (Node* node : members) {
    const auto [entry, is_new] = position.emplace(sets.root(node->id()), regions.size());
    if (is_new) regions.emplace_back();
    regions[entry->second].push_back(node);
  }
  return regions;
}

double transpose_cost(const Shape& shape, const Dims& order) {
  if (order == Dims::iota(order.size())) return 0;
  return moves_data(shape, order) ? static_cast<double>(shape.product()) : kFreeTransposeCost;
}

class Region {
 public:
  explicit Region(Nodes nodes)
      : part_(std::move(nodes)), rank_(part_.nodes()[0]->output().rank()), exits_(part_.outputs()) {
    for (const Value input : part_.inputs()) {
      if (follows_layout(input, rank_) && !is_constant(input)) entries_.push_back(input);
    }
  }

  // Only an order that undoes a neighbouring transpose can be a gain.
  Dims best_order() const {
    std::vector<Dims> candidates = {Dims::iota(rank_)};
    const auto offer = [&](const Dims& order) {
      if (std::ranges::find(candidates, order) == candidates.end()) candidates.push_back(order);
    };
    for (const Value entry : entries_) {
      if (const auto* op = produced_by<Transpose>(entry)) offer(inverse_permutation(op->order));
    }
    for (const Value exit : exits_) {
      for (const Use& use : uses_of(exit)) {
        if (const auto* op = use.node->as<Transpose>()) offer(op->order);
      }
    }
    return std::ranges::min(candidates, {}, [&](const Dims& order) { return cost(order); });
  }

  void transpose_by(const Dims& order) const {
    std::unordered_map<Value, Value, ValueHash> moved;
    for (const Node* node : part_.nodes()) {
      Values operands = node->operands();
      for (Value& input : operands) {
        if (!follows_layout(input, rank_)) continue;
        if (!moved.contains(input)) moved[input] = enter(input, order, *node);
        input = moved[input];
      }
      Node& copy = add_node(transposed_op(*node, order), operands);
      copy.origins = node->origins;
      moved[node->output()] = copy.output();
    }
    Nodes leftovers = part_.nodes();
    for (const Value exit : exits_) leave(exit, moved[exit], inverse_permutation(order), leftovers);
    for (Node* node : leftovers) node->graph().erase_if_unused(*node);
  }

 private:
  double cost(const Dims& order) const {
    const Dims back = inverse_permutation(order);
    const auto is_outside = [&](const Use& use) { return !part_.contains(*use.node); };
    double total = 0;
    for (const Value entry : entries_) {
      const auto* op = produced_by<Transpose>(entry);
      const Value source = op != nullptr ? entry.producer().input(0) : entry;
      const bool stays_anyway = order == Dims::iota(rank_) && std::ranges::any_of(uses_of(entry), is_outside);
      if (!stays_anyway)
        total += kEntryPenalty * transpose_cost(source.shape(), op != nullptr ? permute(op->order, order) : order);
    }
    for (const Value exit : exits_) {
      const Shape shape = permute(exit.shape(), order);
      bool needs_old_layout = false;
      for (const Use& use : uses_of(exit)) {
        const auto* op = use.node->as<Transpose>();
        if (op != nullptr) total += transpose_cost(shape, permute(back, op->order));
        needs_old_layout |= op == nullptr && is_outside(use);
      }
      if (needs_old_layout) total += transpose_cost(shape, back);
    }
    return total;
  }

  static Value named_transpose(Value x, const Dims& order, const Node& like) {
    const Value y = transpose(x, order);
    if (y != x) y.producer().origins = like.origins;
    return y;
  }

  static Value enter(Value input, const Dims& order, const Node& reader) {
    const auto* op = produced_by<Transpose>(input);
    if (op == nullptr) return named_transpose(input, order, reader);
    return named_transpose(input.producer().input(0), permute(op->order, order), input.producer());
  }

  // Gives the readers of `old` what they read before, and lists the nodes that may be left unread.
  static void leave(Value old, Value moved, const Dims& back, Nodes& leftovers) {
    Graph& graph = old.graph();
    for (const Use& use : uses_of(old)) {
      const auto* op = use.node->as<Transpose>();
      if (op == nullptr) continue;
      graph.replace(use.node->output(), named_transpose(moved, permute(back, op->order), *use.node));
      leftovers.push_back(use.node);
    }
    const Value restored = named_transpose(moved, back, old.producer());
    graph.replace(old, restored);
    leftovers.push_back(&restored.producer());
  }

  Subgraph part_;
  int rank_;
  Values exits_;
  Values entries_;
};

}  // namespace

bool choose_layouts(Graph& graph) {
  bool changed = false;
  for (Nodes& nodes : find_regions(graph)) {
    std::erase_if(nodes, [](const Node* node) { return node->is_erased(); });
    if (nodes.empty()) continue;
    const Region region(nodes);
    const Dims order = region.best_order();
    if (order == Dims::iota(order.size())) continue;
    region.transpose_by(order);
    changed = true;
  }
  return changed;
}

}  // namespace dunnock
