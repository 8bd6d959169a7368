#include "formats/export.h"

#include "formats/onnx/editor.h"
#include "formats/onnx/emitter.h"
#include "formats/onnx/from_graph.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/writer.h"

namespace dunnock {

bool is_onnx(const Model& model) {
  return onnx::proto_of(model.source()) != nullptr;
}

bool has_onnx_form(const Node& composite) {
  return onnx::writes_composite(composite);
}

Model onnx_model_of(const Graph& graph, const std::string& label, const std::map<std::string, ConstantPtr>& weights) {
  onnx::Editor editor(onnx::model_from_graph(graph));
  for (const auto& [name, value] : weights) editor.model.graph.initializers.push_back({editor.keep(name), value});
  editor.tidy();
  return onnx::model_of(std::move(editor.model), label);
}

int64_t write_onnx(const Model& model, const std::filesystem::path& path) {
  return onnx::write_model(*onnx::proto_of(model.source()), path);
}

}  // namespace dunnock
