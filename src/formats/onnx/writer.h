// Writes ONNX files.
#pragma once

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

// Protobuf cannot hold a larger message.
constexpr int64_t kMaxFileBytes = (int64_t{1} << 31) - 1;

// The file appears whole or not at all. If it would be past `limit`, the weights go to a second file, whose name has
// ".data" added. Returns the size of both.
int64_t write_model(const ModelProto& model, const std::filesystem::path& path, int64_t limit = kMaxFileBytes);

}  // namespace dunnock::onnx
