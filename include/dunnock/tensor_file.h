// Tensors in files.
#pragma once

#include <filesystem>

#include "dunnock/tensor.h"

#pragma GCC visibility push(default)
namespace dunnock {

// Reads a NumPy .npy file, in either order and byte order.
Tensor load_npy(const std::filesystem::path& path);
// The same an entry of the first axis at a time, so that a large file need not fit in memory.
class NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& path);
  const TensorType& type() const { return type_; }
  Tensor entry(int64_t index) const;

 private:
  struct [[gnu::visibility("hidden")]] Content;
  std::shared_ptr<const Content> content_;
  TensorType type_;
};

// The file appears whole or not at all. NumPy has no bfloat16, so that is written as float32.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);
// Reads a serialised ONNX TensorProto, as in the test data of the ONNX model zoo.
Tensor load_onnx_tensor(const std::filesystem::path& path);

}  // namespace dunnock
#pragma GCC visibility pop
