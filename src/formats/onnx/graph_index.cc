#include "formats/onnx/graph_index.h"

#include <unordered_set>

#include "formats/onnx/operator.h"

namespace dunnock::onnx {

std::vector<const NodeProto*> GraphIndex::needed_nodes(const Names& wanted) const {
  enum State : uint8_t { unseen, open, done };
  std::vector<State> states(graph->nodes.size(), unseen);
  std::vector<std::pair<const NodeProto*, size_t>> stack;
  std::vector<const NodeProto*> order;
  const auto visit = [&](std::string_view name) {
    const auto found = producers.find(name);
    if (found == producers.end()) return;
    State& state = states[found->second - graph->nodes.data()];
    require(state != open, "the graph has a cycle through the tensor '{}'", name);
    if (state == done) return;
    state = open;
    stack.emplace_back(found->second, 0);
  };
  for (const std::string_view name : wanted) {
    for (visit(name); !stack.empty();) {
      auto& [node, next] = stack.back();
      if (next < reads(*node).size()) {
        visit(reads(*node)[next++]);
        continue;
      }
      states[node - graph->nodes.data()] = done;
      order.push_back(node);
      stack.pop_back();
    }
  }
  return order;
}

ModelIndex::ModelIndex(const ModelProto& model) {
  add(model.graph);
  for (const FunctionProto& function : model.functions) {
    const NodeProto& key = function.signature;
    functions_[{key.domain, key.op_type, key.overload}] = &function;
    add(function.body);
    for (const AttributeProto& fallback : key.attributes) {
      if (fallback.graph) add(*fallback.graph);
    }
  }
}

const FunctionProto* ModelIndex::function_for(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found != functions_.end() ? found->second : nullptr;
}

GraphIndex::Names ModelIndex::add(const GraphProto& graph) {
  static const Operators random = random_operators();
  GraphIndex index = {&graph};
  for (const TensorProto& tensor : graph.initializers) index.initializers[tensor.name] = &tensor;
  for (const ValueInfoProto& output : graph.outputs) index.outputs.push_back(output.info.name);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) {
      require(name.empty() || index.producers.emplace(name, &node).second, "two nodes write the tensor '{}'", name);
    }
    GraphIndex::Names& reads = index.node_reads.emplace_back(node.inputs);
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) std::ranges::copy(add(*attribute.graph), std::back_inserter(reads));
    }
    draws_random_numbers_ |= std::ranges::count(random, node.op_type, &Operator::name) > 0;
  }

  std::unordered_set<std::string_view> seen;
  for (const ValueInfoProto& input : graph.inputs) seen.insert(input.info.name);
  GraphIndex::Names outer;
  const auto collect = [&](const GraphIndex::Names& names) {
    for (const std::string_view name : names) {
      if (!index.producers.contains(name) && !index.initializers.contains(name) && seen.insert(name).second)
        outer.push_back(name);
    }
  };
  std::ranges::for_each(index.node_reads, collect);
  collect(index.outputs);
  graphs_[&graph] = std::move(index);
  return outer;
}

}  // namespace dunnock::onnx
