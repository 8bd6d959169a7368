// Any model as an ONNX file.
#pragma once

#include <filesystem>
#include <map>

#include "dunnock/model.h"
#include "graph/graph.h"

namespace dunnock {

// True if the model was read from an ONNX file, or made by onnx_model_of.
bool is_onnx(const Model& model);

// True for the composites that ONNX has an operator for.
bool has_onnx_form(const Node& composite);
// The graph has been through prepare_for_export. Throws, with its name, at a node that has no ONNX form.
// The inputs that `weights` names become initializers, and then nothing else counts as a weight.
Model onnx_model_of(const Graph& graph, const std::string& label,
                    const std::map<std::string, ConstantPtr>& weights = {});

// The model is_onnx. The file appears whole or not at all. Past 2 GB, the weights go to a second file, whose name has
// ".data" added. Returns the size of both.
int64_t write_onnx(const Model& model, const std::filesystem::path& path);

}  // namespace dunnock
