#include "graph/constant.h"

#include "core/check.h"

namespace dunnock {
namespace {

// Less than this is copied faster than its pages are mapped and released.
constexpr size_t kPiece = 1 << 20;

Tensor load(const TensorType& type, const Constant::Source& source) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(source.bytes.data()) % size_of(type.dtype) == 0;
  if (is_aligned && (source.bytes.size() >= kPiece || !source.file.is_mapped())) {
    const auto release = [source](const void*) { source.file.release(source.bytes); };
    return {type, source.bytes.data(), std::shared_ptr<const void>(source.bytes.data(), release)};
  }
  Tensor copy(type);
  source.file.read(source.bytes, copy.data());
  return copy;
}

}  // namespace

ConstantPtr Constant::of(Tensor tensor) {
  const Digest identity = Digest{}.then(tensor.dtype(), tensor.shape(), tensor.bytes());
  return std::make_shared<Constant>(std::move(tensor), identity);
}

ConstantPtr Constant::in_file(const TensorType& type, const FileBytes& file, std::string_view bytes) {
  type.validate();
  require(type.bytes() == std::ssize(bytes), "{} takes {} bytes, but the file has {}", type, type.bytes(),
          bytes.size());
  if (type.elements() <= kSmallElements) {
    Tensor tensor(type);
    file.read(bytes, tensor.data());
    return of(std::move(tensor));
  }
  auto source = std::make_shared<const Source>(Source{file, bytes});
  const auto compute = [type, source] { return load(type, *source); };
  return std::make_shared<Constant>(type, file.identity_of(bytes).then(type.dtype, type.shape), compute, 0, source);
}

void Constant::stream(const std::function<void(std::string_view)>& visit) const {
  const auto size = static_cast<size_t>(type().bytes());
  const Tensor held = is_in_file() ? Tensor({DType::u8, {static_cast<int64_t>(std::min(size, kPiece))}}) : get();
  for (size_t done = 0; done < size; done += kPiece) {
    if (is_in_file()) source_->file.read(source_->bytes.substr(done, kPiece), held.data());
    visit({reinterpret_cast<const char*>(held.data()) + (is_in_file() ? 0 : done), std::min(kPiece, size - done)});
  }
}

}  // namespace dunnock
