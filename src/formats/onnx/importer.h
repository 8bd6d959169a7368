// Opens ONNX files.
#pragma once

#include <filesystem>
#include <optional>

#include "dunnock/report.h"
#include "formats/model_source.h"
#include "formats/onnx/proto.h"

namespace dunnock::onnx {

// External data is looked for beside `path`.
std::shared_ptr<ModelSource> open(const FileBytes& file, const std::optional<std::filesystem::path>& path);

// For a model that was edited or built in memory.
Model model_of(ModelProto proto, const std::string& label);
// Null if the model is of another format.
const ModelProto* proto_of(const ModelSource& source);

std::vector<OperatorInfo> list_operators();

}  // namespace dunnock::onnx
