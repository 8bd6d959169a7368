#include "formats/onnx/graph_index.h"

#include "formats/onnx/operator.h"

namespace dunnock::onnx {

int GraphIndex::find(std::string_view name) const {
  const auto found = numbers.find(name);
  return found != numbers.end() ? found->second : -1;
}

std::vector<const GraphIndex::NodeEntry*> GraphIndex::needed_nodes(const std::vector<int>& wanted) const {
  enum State : uint8_t { unseen, open, done };
  std::vector<State> states(nodes.size(), unseen);
  std::vector<std::pair<int, size_t>> stack;
  std::vector<const NodeEntry*> order;
  const auto visit = [&](int tensor) {
    const int producer = tensor >= 0 ? tensors[tensor].producer : -1;
    if (producer < 0 || states[producer] == done) return;
    require(states[producer] != open, "the graph has a cycle through the tensor '{}'", tensors[tensor].name);
    states[producer] = open;
    stack.emplace_back(producer, 0);
  };
  for (const int tensor : wanted) {
    for (visit(tensor); !stack.empty();) {
      auto& [node, next] = stack.back();
      if (next < nodes[node].reads.size()) {
        visit(nodes[node].reads[next++]);
        continue;
      }
      states[node] = done;
      order.push_back(&nodes[node]);
      stack.pop_back();
    }
  }
  return order;
}

ModelIndex::ModelIndex(const ModelProto& model) {
  for (const FunctionProto& function : model.functions) {
    functions_[{function.signature.domain, function.signature.op_type, function.signature.overload}] = &function;
  }
  add(model.graph);
  for (const FunctionProto& function : model.functions) {
    add(function.body);
    for (const AttributeProto& fallback : function.signature.attributes) {
      if (fallback.graph) add(*fallback.graph);
    }
  }
}

std::vector<std::string_view> ModelIndex::add(const GraphProto& graph) {
  static const Operators random = random_operators();
  GraphIndex& index = graphs_[&graph];
  const auto number = [&](std::string_view name) {
    if (name.empty()) return -1;
    const auto [entry, is_new] = index.numbers.emplace(name, index.tensors.size());
    if (is_new) index.tensors.push_back({name});
    return entry->second;
  };
  for (const ValueInfoProto& input : graph.inputs) index.inputs.push_back(number(input.info.name));
  const size_t given = index.tensors.size();
  for (const ValueInfoProto& output : graph.outputs) index.outputs.push_back(number(output.info.name));
  for (const TensorProto& tensor : graph.initializers) {
    if (const int own = number(tensor.name); own >= 0) index.tensors[own].initializer = &tensor;
  }
  for (const NodeProto& node : graph.nodes) {
    const auto function = functions_.find({node.domain, node.op_type, node.overload});
    GraphIndex::NodeEntry entry = {
        &node, {}, {}, find_operator(node), function != functions_.end() ? function->second : nullptr};
    std::ranges::transform(node.inputs, std::back_inserter(entry.reads), number);
    std::ranges::transform(node.outputs, std::back_inserter(entry.outputs), number);
    for (const int output : entry.outputs) {
      if (output < 0) continue;
      require(index.tensors[output].producer < 0, "two nodes write the tensor '{}'", index.tensors[output].name);
      index.tensors[output].producer = static_cast<int>(index.nodes.size());
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) std::ranges::transform(add(*attribute.graph), std::back_inserter(entry.reads), number);
    }
    index.nodes.push_back(std::move(entry));
    draws_random_numbers_ |= std::ranges::count(random, node.op_type, &Operator::name) > 0;
  }

  std::vector<std::string_view> outer;
  for (const GraphIndex::TensorEntry& tensor : std::span(index.tensors).subspan(given)) {
    if (tensor.producer < 0 && tensor.initializer == nullptr) outer.push_back(tensor.name);
  }
  return outer;
}

}  // namespace dunnock::onnx
