#include "dunnock/tensor_file.h"

#include <protozero/exception.hpp>

#include "core/check.h"
#include "formats/onnx/tensor_reader.h"

namespace dunnock {

Tensor load_onnx_tensor(const std::filesystem::path& path) {
  const auto place = [&] { return path.string(); };
  return with_context(place, [&] {
    try {
      const FileBytes file = FileBytes::map(path);
      const onnx::TensorProto stored = onnx::TensorReader(file, path).read(file.view());
      require(stored.element_type != 0, "not an ONNX tensor");
      if (!stored.constant) unsupported("{}", onnx::unsupported_type(stored.element_type));
      const Tensor tensor = stored.constant->get();
      return Tensor::copy_of(tensor.type(), tensor.bytes());
    } catch (const protozero::exception&) {
      fail("not an ONNX tensor, or cut short");
    }
  });
}

}  // namespace dunnock
