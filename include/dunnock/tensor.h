// Element types, tensor types and dense row-major tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "dunnock/dims.h"
#include "dunnock/limits.h"

#pragma GCC visibility push(default)
namespace dunnock {

enum class DType : uint8_t { f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean };

// NumPy's name for the type: "float32", "int64", "bool".
std::string to_string(DType dtype);
size_t size_of(DType dtype);
inline bool is_float(DType dtype) {
  return dtype <= DType::bf16;
}
inline bool is_integer(DType dtype) {
  return dtype >= DType::i8 && dtype <= DType::u64;
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else {
    constexpr int kWidthIndex = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::i8 : DType::u8) + kWidthIndex);
  }
}

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  int64_t elements() const { return shape.product(); }
  int64_t bytes() const { return elements() * static_cast<int64_t>(size_of(dtype)); }
  TensorType with_shape(const Shape& other) const { return {dtype, other}; }
  // Throws unless every dimension is 0 or more and the size is within limits::kTensorBytes.
  void validate() const;

  bool operator==(const TensorType&) const = default;
};

// "float32[1,3,224,224]".
std::string to_string(const TensorType& type);

// A type and a pointer. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  // Allocates elements, which are not initialised.
  explicit Tensor(TensorType type);
  // Uses the caller's memory, which must outlive the tensor unless `owner` keeps it alive.
  Tensor(TensorType type, const void* data, std::shared_ptr<const void> owner = nullptr);

  static Tensor zeros(TensorType type);
  // Copies `values`, whose number must match `shape`.
  template <class T>
  static Tensor from(const Shape& shape, const std::vector<T>& values) {
    return copy_of({dtype_of<T>(), shape}, std::as_bytes(std::span(values)));
  }
  static Tensor copy_of(TensorType type, std::span<const std::byte> bytes);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t elements() const { return type_.elements(); }
  std::byte* data() const { return data_; }
  std::span<std::byte> bytes() const { return {data_, static_cast<size_t>(type_.bytes())}; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // The elements. Throws if T is not the tensor's element type.
  template <class T>
  std::span<T> values() const {
    expect(dtype_of<T>());
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(elements())};
  }

 private:
  void expect(DType dtype) const;

  TensorType type_;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace dunnock
#pragma GCC visibility pop
