// Opens ONNX files.
#pragma once

#include <filesystem>
#include <optional>

#include "dunnock/report.h"
#include "formats/model_source.h"

namespace dunnock::onnx {

// External data is looked for beside `path`.
std::shared_ptr<ModelSource> open(const FileBytes& file, const std::optional<std::filesystem::path>& path);

std::vector<OperatorInfo> list_operators();

}  // namespace dunnock::onnx
