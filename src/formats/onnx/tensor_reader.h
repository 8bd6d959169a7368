// Turns TensorProto messages into constants, wherever their data is stored.
#pragma once

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

class TensorReader {
 public:
  TensorReader(FileBytes file, std::optional<std::filesystem::path> path)
      : file_(std::move(file)), path_(std::move(path)) {}

  TensorProto read(std::string_view bytes);
  // From a SparseTensorProto.
  TensorProto read_sparse(std::string_view bytes);
  // The size of the other files that tensors have been read from.
  int64_t external_bytes() const;
  Digest external_identity() const;

  std::vector<std::filesystem::path> external_paths;

 private:
  using Entries = std::map<std::string_view, std::string_view>;

  ConstantPtr external(const TensorType& type, Entries& entries);
  FileBytes open_beside_model(const std::filesystem::path& location);

  FileBytes file_;
  std::optional<std::filesystem::path> path_;
  std::map<std::string_view, FileBytes> external_files_;
};

}  // namespace dunnock::onnx
