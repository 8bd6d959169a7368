#include "formats/export.h"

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

Model onnx_model_of(const Graph& graph, const std::string& label) {
  return onnx::model_of(onnx::model_from_graph(graph), label);
}

int64_t write_onnx(const Model& model, const std::filesystem::path& path) {
  return onnx::write_model(*onnx::proto_of(model.source()), path);
}

}  // namespace dunnock
