#include "formats/onnx/from_graph.h"

#include <unordered_map>

#include "core/check.h"
#include "core/element.h"
#include "formats/onnx/emitter.h"
#include "graph/origins.h"

namespace dunnock::onnx {
namespace {

// The first with LayerNormalization, and the IR version that came with it.
constexpr int64_t kOpset = 17;
constexpr int64_t kIrVersion = 8;

ValueInfoProto declared(const std::string& name, Value value) {
  return {{name, value.dtype(), value.shape()}};
}

}  // namespace

std::string_view Emitter::number(double value) const {
  const Tensor scalar({node.input(0).dtype(), {}});
  store_element(scalar.dtype(), scalar.data(), 0, value);
  return editor.constant("number", scalar);
}

ModelProto model_from_graph(const Graph& graph) {
  ModelProto start = {.ir_version = kIrVersion, .opsets = {{"", kOpset}}};
  for (const Node* input : graph.inputs())
    start.graph.inputs.push_back(declared(input->as<InputOp>()->label, input->output()));
  for (const Node* output : graph.outputs())
    start.graph.outputs.push_back(declared(output->as<OutputOp>()->label, output->input(0)));
  Editor editor(std::move(start));
  std::unordered_map<Value, std::string_view, ValueHash> names;
  for (const Node* node : graph.topological_order()) {
    Names inputs;
    for (const Value input : node->inputs()) inputs.push_back(names.at(input));
    if (const auto* input = node->as<InputOp>()) {
      names[node->output()] = editor.keep(input->label);
    } else if (const auto* output = node->as<OutputOp>()) {
      const std::string_view name = editor.keep(output->label);
      if (name != inputs[0])
        editor.model.graph.nodes.push_back({.name = name, .op_type = "Identity", .inputs = inputs, .outputs = {name}});
    } else if (const auto* stored = node->as<ConstantOp>()) {
      const Origins& readers = node->uses().at(0).node->origins;
      names[node->output()] = editor.constant(text("{}_constant", readers.empty() ? "" : readers[0]), stored->constant);
    } else {
      const Emitter out(editor, *node, inputs, node->origins.empty() ? node->op().name() : node->origins[0]);
      std::string_view result;
      for (const auto emit : {emit_elementwise, emit_movement, emit_layer, emit_quantization})
        result = result.empty() ? emit(out) : result;
      if (result.empty())
        unsupported("{}: its {} cannot be written as ONNX", describe_origin(*node), node->op().name());
      names[node->output()] = result;
    }
  }
  editor.tidy();
  return std::move(editor.model);
}

}  // namespace dunnock::onnx
