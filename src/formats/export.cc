#include "formats/export.h"

#include "formats/onnx/editor.h"
#include "formats/onnx/emitter.h"
#include "formats/onnx/from_graph.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/tuning.h"
#include "formats/onnx/writer.h"

namespace dunnock {
namespace {

// As nodes, a mask or the numbers of a formula are not taken for weights when the file is trained again.
void hide_constants(onnx::GraphProto& graph) {
  for (const Weight& weight : onnx::find_weights(graph)) {
    const auto stored = std::ranges::find(graph.initializers, weight.name, &onnx::TensorProto::name);
    const onnx::AttributeProto value = {.name = "value", .type = onnx::AttributeType::tensor, .tensor = *stored};
    graph.nodes.push_back(
        {.name = stored->name, .op_type = "Constant", .outputs = {stored->name}, .attributes = {value}});
    graph.initializers.erase(stored);
  }
}

}  // namespace

bool is_onnx(const Model& model) {
  return onnx::proto_of(model.source()) != nullptr;
}

bool has_onnx_form(const Node& composite) {
  return onnx::writes_composite(composite);
}

Model onnx_model_of(const Graph& graph, const std::string& label, const std::map<std::string, ConstantPtr>& weights) {
  onnx::Editor editor(onnx::model_from_graph(graph));
  if (!weights.empty()) hide_constants(editor.model.graph);
  for (const auto& [name, value] : weights) editor.model.graph.initializers.push_back({editor.keep(name), value});
  editor.tidy();
  return onnx::model_of(std::move(editor.model), label);
}

int64_t write_onnx(const Model& model, const std::filesystem::path& path) {
  return onnx::write_model(*onnx::proto_of(model.source()), path);
}

}  // namespace dunnock
