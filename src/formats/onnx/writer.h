// Writes ONNX files.
#pragma once

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

// The file appears whole or not at all. If it would be past 2 GB, the weights go to a second file, whose name has
// ".data" added. Returns the size of both.
int64_t write_model(const ModelProto& model, const std::filesystem::path& path);

}  // namespace dunnock::onnx
