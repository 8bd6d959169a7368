#include "runtime/export.h"

#include "core/check.h"
#include "dunnock/layers.h"
#include "eval/known.h"
#include "formats/export.h"
#include "formats/layer_list.h"
#include "formats/model_source.h"
#include "ops/coded.h"
#include "ops/quantize.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

void refuse_blockers(const Model& model) {
  const std::vector<std::string> blockers = model.blockers();
  if (!blockers.empty()) unsupported("{}", join(blockers, "; "));
}

// Adds the model's inputs and outputs too.
void lower_into(Graph& graph, const Model& model, const Types& types, TrainingMode* training) {
  refuse_blockers(model);
  if (!model.source().initial_state().empty()) unsupported("it keeps state from run to run, which an ONNX file cannot");
  Values arguments;
  for (size_t i = 0; i < types.size(); ++i) arguments.push_back(graph.add_input(model.inputs()[i].name, types[i]));
  std::vector<std::string> names;
  for (const TensorInfo& output : model.outputs()) names.push_back(output.name);
  try {
    Lowering lowering(graph, {}, training);
    const Values results = model.source().lower(lowering, arguments, names);
    for (size_t i = 0; i < names.size(); ++i) graph.add_output(names[i], results[i]);
  } catch (const NeedsValue&) {
    unsupported("a shape or a branch depends on its data, so it cannot be written as ONNX");
  }
}

// Makes a stored tensor of what each dequantisation or widening of weights reads, under the name of its source.
std::map<ConstantPtr, std::string> name_weights(Graph& graph, const ModelSource& source) {
  std::map<ConstantPtr, std::string> names;
  std::map<ConstantPtr, std::string> in_file;
  for (const auto& [name, value] : source.stored_tensors()) {
    in_file[value] = name;
    if (value->type().dtype == DType::f32) names[value] = name;
  }
  for (const Node* node : graph.topological_order()) {
    if (!node->is_constant() || node->inputs().empty()) continue;
    Value stored = node->input(0);
    const bool widens = node->as<Cast>() && is_float(stored.dtype()) && node->output().dtype() == DType::f32;
    if (!widens && !((node->as<Dequantize>() || node->as<DequantizeBlocks>()) && is_byte(stored.dtype()))) continue;
    const Value old = widens ? node->output() : stored;
    while (!stored.producer().inputs().empty()) stored = stored.producer().input(0);
    const auto found = in_file.find(constant_of(stored));
    if (found == in_file.end()) continue;
    const ConstantPtr value = constant_of(old);
    names[value] = found->second;
    graph.replace(old, graph.add_constant(value));
  }
  return names;
}

// The weights are inputs while the graph is rewritten, so that none is folded.
Model with_named_weights(const Model& model) {
  Types types;
  for (TensorInfo info : model.inputs()) {
    if (!info.shape.empty() && info.shape[0] < 0) info.shape[0] = 1;
    if (!info.is_concrete())
      unsupported("input '{}' is {}, but only the batch of a TFLite file may be open here", info.name, info);
    types.push_back({info.dtype, info.shape});
  }
  Graph lowered;
  TrainingMode training;
  lower_into(lowered, model, types, &training);
  const std::map<ConstantPtr, std::string> names = name_weights(lowered, model.source());
  remove_dead_code(lowered);

  Graph graph;
  Values arguments;
  for (size_t i = 0; i < types.size(); ++i) arguments.push_back(graph.add_input(model.inputs()[i].name, types[i]));
  WeightValues weights;
  std::map<std::string, Value> inputs;
  const Values results = graph.inline_graph(lowered, arguments, [&](const ConstantPtr& value) {
    const auto found = names.find(value);
    if (found == names.end()) return Value();
    if (weights.emplace(found->second, value).second)
      inputs[found->second] = graph.add_input(found->second, value->type());
    return inputs[found->second].type() == value->type() ? inputs[found->second] : Value();
  });
  for (size_t i = 0; i < results.size(); ++i) graph.add_output(model.outputs()[i].name, results[i]);
  prepare_for_export(graph, has_onnx_form);
  return onnx_model_of(graph, model.source().label, weights);
}

}  // namespace

Model as_onnx(const Model& model, std::span<const Tensor> inputs) {
  if (is_onnx(model)) return model;
  const auto label = [&] { return model.source().label; };
  return with_context(label, [&] {
    Types types;
    std::ranges::transform(inputs, std::back_inserter(types), &Tensor::type);
    Graph graph;
    lower_into(graph, model, types, nullptr);
    for (const Node* node : graph.topological_order()) {
      const bool is_quantized = (node->as<Dequantize>() || node->as<DynamicQuantize>()) && !node->is_constant();
      require(!is_quantized, "it is quantised already; start from its float version");
    }
    prepare_for_export(graph, has_onnx_form);
    return onnx_model_of(graph, label());
  });
}

Tunable as_tunable(const Model& model, const Adaptation& adaptation) {
  refuse_blockers(model);
  return {is_onnx(model) ? model : with_named_weights(model), model, adaptation};
}

Model model_from_layers(std::string_view json) {
  return model_from_layers(Settings::parse(json), 0);
}

}  // namespace dunnock
