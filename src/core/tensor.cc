#include "dunnock/tensor.h"

#include <cstring>

#include "core/check.h"
#include "core/memory.h"

namespace dunnock {
namespace {

struct DTypeFacts {
  const char* name;
  size_t size;
};

constexpr DTypeFacts kDTypes[] = {{"float32", 4}, {"float64", 8}, {"float16", 2}, {"bfloat16", 2}, {"int8", 1},
                                  {"int16", 2},   {"int32", 4},   {"int64", 8},   {"uint8", 1},    {"uint16", 2},
                                  {"uint32", 4},  {"uint64", 8},  {"bool", 1}};

}  // namespace

std::string to_string(DType dtype) {
  return kDTypes[static_cast<int>(dtype)].name;
}

size_t size_of(DType dtype) {
  return kDTypes[static_cast<int>(dtype)].size;
}

void TensorType::validate() const {
  // Axes of size 0 are skipped, so that the strides of an empty tensor are bounded too.
  auto size = static_cast<int64_t>(size_of(dtype));
  for (const int64_t dim : shape) {
    require(dim >= 0, "the shape {} has a negative dimension", shape);
    if (__builtin_mul_overflow(size, std::max<int64_t>(dim, 1), &size) || size > limits::kTensorBytes) {
      unsupported("a tensor of type {} is past the limit of {} GiB", *this, limits::kTensorBytes >> 30);
    }
  }
}

std::string to_string(const TensorType& type) {
  return to_string(type.dtype) + to_string(type.shape);
}

Tensor::Tensor(TensorType type) : type_(type) {
  type_.validate();
  // Shapes and scalars are many, and one allocation with no special alignment is several times faster.
  if (type_.bytes() <= kCacheLine) {
    const auto small = std::make_shared<std::array<int64_t, kCacheLine / sizeof(int64_t)>>();
    data_ = reinterpret_cast<std::byte*>(small->data());
    owner_ = small;
    return;
  }
  const std::shared_ptr<std::byte> memory = allocate(type_.bytes());
  data_ = memory.get();
  owner_ = memory;
}

Tensor::Tensor(TensorType type, const void* data, std::shared_ptr<const void> owner)
    : type_(type), data_(static_cast<std::byte*>(const_cast<void*>(data))), owner_(std::move(owner)) {
  type_.validate();
}

Tensor Tensor::zeros(TensorType type) {
  Tensor tensor(type);
  std::memset(tensor.data(), 0, tensor.bytes().size());
  return tensor;
}

Tensor Tensor::copy_of(TensorType type, std::span<const std::byte> bytes) {
  type.validate();
  require(type.bytes() == std::ssize(bytes), "{} takes {} bytes, but {} were given", type, type.bytes(), bytes.size());
  Tensor tensor(type);
  std::copy(bytes.begin(), bytes.end(), tensor.data());
  return tensor;
}

void Tensor::expect(DType dtype) const {
  require(dtype == type_.dtype, "the tensor holds {}, not {}", type_.dtype, dtype);
}

}  // namespace dunnock
