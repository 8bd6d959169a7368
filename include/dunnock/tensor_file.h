// Tensors in files.
#pragma once

#include <filesystem>

#include "dunnock/tensor.h"

namespace dunnock {

// Reads a NumPy .npy file, in either order and byte order.
Tensor load_npy(const std::filesystem::path& path);
// The file appears whole or not at all. NumPy has no bfloat16, so that is written as float32.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);
// Reads a serialised ONNX TensorProto, as in the test data of the ONNX model zoo.
Tensor load_onnx_tensor(const std::filesystem::path& path);

}  // namespace dunnock
