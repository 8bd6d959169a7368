#include "graph/constant.h"

#include "core/check.h"

namespace dunnock {

ConstantPtr Constant::of(Tensor tensor) {
  const TensorType& type = tensor.type();
  const bool by_content = type.elements() <= kSmallElements;
  const Digest identity = by_content ? Digest{}.then(type.dtype, type.shape, tensor.bytes()) : Digest::unique();
  return std::make_shared<Constant>(std::move(tensor), identity);
}

ConstantPtr Constant::in_file(const TensorType& type, const FileBytes& file, std::string_view bytes) {
  type.validate();
  require(type.bytes() == std::ssize(bytes), "{} takes {} bytes, but the file has {}", type, type.bytes(),
          bytes.size());
  if (type.elements() <= kSmallElements) return of(Tensor::copy_of(type, std::as_bytes(std::span(bytes))));
  return std::make_shared<Constant>(type, Digest::unique(), [type, file, bytes] {
    const std::shared_ptr<const void> use(bytes.data(), [file, bytes](const void*) { file.release(bytes); });
    const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % size_of(type.dtype) == 0;
    return aligned ? Tensor(type, bytes.data(), use) : Tensor::copy_of(type, std::as_bytes(std::span(bytes)));
  });
}

}  // namespace dunnock
