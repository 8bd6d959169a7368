#include "eval/evaluate.h"

#include <cstring>
#include <unordered_map>

#include "core/check.h"

namespace dunnock {
namespace {

std::vector<Tensor> evaluate_node(const Node& node, std::span<const Tensor> inputs) {
  if (const auto* stored = node.as<ConstantOp>()) return {stored->constant->get()};
  if (node.op().is_composite()) return evaluate(node.shared_op(), inputs);
  return evaluate_primitive(node.op(), inputs, node.output_types());
}

}  // namespace

void Array::copy(int64_t index, const Array& source, int64_t source_index, int64_t count) const {
  const size_t size = size_of(dtype());
  if (count > 0) std::memcpy(data + index * size, source.data + source_index * size, count * size);
}

Evaluator find_evaluator(const Op& op) {
  static const auto table = [] {
    std::unordered_map<std::type_index, Evaluator> all;
    for (const auto family :
         {elementwise_evaluators, movement_evaluators, reduction_evaluators, linear_evaluators, indexing_evaluators,
          detection_evaluators, random_evaluators, gradient_evaluators, custom_evaluators, decoding_evaluators}) {
      for (const EvaluatorRow& row : family()) all.insert(row);
    }
    return all;
  }();
  const auto found = table.find(typeid(op));
  return found != table.end() ? found->second : nullptr;
}

std::vector<Tensor> evaluate_primitive(const Op& op, std::span<const Tensor> inputs, const Types& types) {
  const Evaluator compute = find_evaluator(op);
  if (compute == nullptr) unsupported("{} has no reference form", op.name());
  std::vector<Tensor> results(types.begin(), types.end());
  std::vector<Array> in;
  std::vector<Array> out;
  for (const Tensor& tensor : inputs) in.push_back({&tensor.type(), tensor.data()});
  for (const Tensor& tensor : results) out.push_back({&tensor.type(), tensor.data()});
  if (std::any_of(out.begin(), out.end(), [](const Array& array) { return array.elements() > 0; })) {
    compute(op, in, out);
  }
  return results;
}

std::vector<Tensor> evaluate(const OpPtr& op, std::span<const Tensor> inputs) {
  Graph graph;
  Values operands;
  for (const Tensor& input : inputs) operands.push_back(graph.add_input(std::to_string(operands.size()), input.type()));
  if (!op->is_composite()) return evaluate_node(graph.add(op, operands), inputs);
  for (const Value result : op->decompose(operands)) graph.add_output(std::to_string(graph.outputs().size()), result);
  return evaluate(graph, inputs);
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<std::vector<Tensor>> results(graph.id_limit());
  for (size_t i = 0; i < inputs.size(); ++i) results[graph.inputs()[i]->id()] = {inputs[i]};
  const auto result_of = [&](Value value) { return results[value.producer().id()][value.index()]; };
  std::vector<int> readings_left(graph.id_limit());
  for (const Node* node : graph.topological_order()) {
    for (const Value input : node->inputs()) ++readings_left[input.producer().id()];
  }
  for (const Node* node : graph.topological_order()) {
    if (node->as<InputOp>() || node->as<OutputOp>()) continue;
    std::vector<Tensor> operands;
    for (const Value input : node->inputs()) operands.push_back(result_of(input));
    results[node->id()] = evaluate_node(*node, operands);
    for (const Value input : node->inputs()) {
      if (--readings_left[input.producer().id()] == 0) results[input.producer().id()].clear();
    }
  }
  std::vector<Tensor> outputs;
  for (const Node* output : graph.outputs()) outputs.push_back(result_of(output->input(0)));
  return outputs;
}

}  // namespace dunnock
