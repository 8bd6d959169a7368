#include "passes/autodiff.h"

#include <ranges>
#include <unordered_map>

#include "core/axes.h"
#include "core/check.h"
#include "graph/origins.h"
#include "ops/constants.h"
#include "ops/control_flow.h"
#include "ops/custom.h"
#include "ops/integer_layers.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "passes/autodiff/rule.h"

namespace dunnock {
namespace autodiff {
namespace {

[[noreturn]] void has_no_gradient(const Node& node) {
  unsupported("{}: its {} has no gradient; freeze the weights in front of it", describe_origin(node), node.op().name());
}

Values through_plugin(const Backward& b) {
  const Custom& op = *b.node.as<Custom>();
  if (op.is_gradient || op.table.gradient == nullptr) has_no_gradient(b.node);
  Values operands = b.node.operands();
  for (int i = 0; i < b.node.output_count(); ++i) operands.push_back(b.dy_or_zeros(i));
  Node& backward = add_node(std::make_shared<Custom>(op.table, op.given, op.outputs, true), operands);
  return b.each([&](size_t i) { return is_float(b.x(i).dtype()) ? backward.output(static_cast<int>(i)) : Value(); });
}

Rule rule_for(const Node& node) {
  static const auto table = [] {
    std::unordered_map<std::type_index, Rule> all = {{typeid(If), through_branches}, {typeid(Custom), through_plugin}};
    for (const auto family : {elementwise_rules, movement_rules, reduction_rules, layer_rules, quantization_rules}) {
      for (const auto& row : family()) all.insert(row);
    }
    return all;
  }();
  const Op& op = node.op();
  if (const auto found = table.find(typeid(op)); found != table.end()) return found->second;
  if (!op.is_composite()) has_no_gradient(node);
  return through_decomposition;
}

// Comparisons, positions and plain integers have no slope.
bool has_slope(Value result) {
  const Node& node = result.producer();
  if (node.as<DynamicQuantize>()) return result.index() == 0;
  if (is_float(result.dtype()) || node.as<Quantize>() || node.as<IntegerLayer>()) return true;
  return result.dtype() != DType::boolean && !node.inputs().empty() && node.input(0).dtype() == result.dtype();
}

// Undoes broadcasting in either direction.
Value fitted(Value gradient, Value input) {
  gradient = reshape(gradient, with_rank(gradient.shape(), input.rank()));
  Dims axes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input.dim(axis) == 1 && gradient.dim(axis) != 1) axes.push_back(axis);
  }
  return broadcast(reduce_sum(gradient, axes), input.shape());
}

// `order` holds the nodes to go back through.
Values pull_back(const Nodes& order, Inputs results, Inputs seeds, Inputs sources) {
  std::unordered_set<Value, ValueHash> active(sources.begin(), sources.end());
  const auto is_active = [&](Value value) { return active.contains(value); };
  for (const Node* node : order) {
    if (std::ranges::none_of(node->inputs(), is_active)) continue;
    for (const Value result : node->outputs()) {
      if (has_slope(result) && result.elements() > 0) active.insert(result);
    }
  }
  std::unordered_map<Value, Values, ValueHash> parts;
  const auto total = [&](Value value) {
    Values& found = parts[value];
    if (found.size() > 1) found = {accumulate(found)};
    return found.empty() ? Value() : found[0];
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (seeds[i] && is_active(results[i])) parts[results[i]].push_back(fitted(seeds[i], results[i]));
  }
  Namer namer(results[0].graph());
  for (const auto& next : order | std::views::reverse) {
    Backward b = {*next};
    if (std::ranges::none_of(b.node.inputs(), is_active)) continue;
    namer.names = b.node.origins;
    std::ranges::transform(b.node.outputs(), std::back_inserter(b.all_dy), total);
    if (std::ranges::count(b.all_dy, Value()) == std::ssize(b.all_dy)) continue;
    std::ranges::transform(b.node.inputs(), std::back_inserter(b.wanted), is_active);
    const Values gradients = rule_for(b.node)(b);
    for (size_t i = 0; i < std::min(gradients.size(), b.wanted.size()); ++i) {
      if (b.wanted[i] && gradients[i]) parts[b.x(i)].push_back(fitted(gradients[i], b.x(i)));
    }
  }
  namer.names.clear();
  Values gradients;
  std::ranges::transform(sources, std::back_inserter(gradients), total);
  return gradients;
}

// Differentiates the nodes that build(operands) adds. Each operand is a node of its own, as an input may come twice.
Values pull_back_through(const Values& inputs, const std::vector<bool>& wanted, Inputs seeds,
                         const std::function<Values(Inputs)>& build) {
  Graph& graph = inputs[0].graph();
  Values operands;
  Values sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands.push_back(wanted[i] ? apply<Reshape>({inputs[i].shape()}, {inputs[i]}) : inputs[i]);
    if (wanted[i]) sources.push_back(operands.back());
  }
  Nodes added;
  const int first = graph.id_limit();
  const Values results = build(operands);
  for (int id = first; id < graph.id_limit(); ++id) added.push_back(&graph.node(id));
  const Values found = pull_back(added, results, seeds, sources);
  Values gradients(inputs.size());
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) gradients[i] = wanted[i] ? found[next++] : Value();
  return gradients;
}

}  // namespace

Value zero_gradient(Value value) {
  return full(value.graph(), value.dtype() == DType::f64 ? DType::f64 : DType::f32, value.shape(), 0);
}

Value Backward::dy_or_zeros(int output) const {
  return all_dy[output] ? all_dy[output] : zero_gradient(y(output));
}

Values Backward::each(const std::function<Value(size_t)>& gradient) const {
  Values gradients(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) gradients[i] = wanted[i] ? gradient(i) : Value();
  return gradients;
}

Values through_decomposition(const Backward& b) {
  return pull_back_through(b.node.operands(), b.wanted, b.all_dy,
                           [&](Inputs operands) { return b.node.op().decompose(operands); });
}

// Another branch on the same condition. Each side computes its forward part again, and gives zeros for the other's
// inputs.
Values through_branches(const Backward& b) {
  const auto& branches = b.node.as<If>()->branches;
  Values shared(b.node.inputs().begin() + 1, b.node.inputs().end());
  const size_t count = shared.size();
  for (int i = 0; i < b.node.output_count(); ++i) shared.push_back(b.dy_or_zeros(i));
  const auto backward_body = [&](int side) {
    auto graph = std::make_shared<Graph>();
    Values own;
    for (const Value value : shared) own.push_back(graph->add_input(std::to_string(own.size()), value.type()));
    const Values found = pull_back_through(
        {own.begin(), own.begin() + static_cast<int>(count)}, {b.wanted.begin() + 1, b.wanted.end()},
        Inputs(own).subspan(count), [&](Inputs operands) {
          const size_t size = branches[side]->inputs().size();
          return graph->inline_graph(*branches[side], side == 0 ? operands.first(size) : operands.last(size));
        });
    for (size_t i = 0; i < count; ++i) {
      if (b.wanted[i + 1]) graph->add_output(std::to_string(i), found[i] ? found[i] : zero_gradient(own[i]));
    }
    return graph;
  };
  Values operands = {b.x(0)};
  for (int side = 0; side < 2; ++side) operands.append_range(shared);
  Node& backward = add_node(std::make_shared<If>(backward_body(0), backward_body(1)), operands);
  int next = 0;
  return b.each([&](size_t) { return backward.output(next++); });
}

}  // namespace autodiff

Values differentiate(Inputs results, Inputs seeds, Inputs sources) {
  return autodiff::pull_back(results[0].graph().topological_order(), results, seeds, sources);
}

}  // namespace dunnock
