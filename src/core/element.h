// Reading and writing single elements of any type.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "dunnock/tensor.h"

namespace dunnock {

struct Half {
  uint16_t bits;

  static Half from(double value);
  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffu;
    const uint32_t rebias = magnitude >= 0x7c00u ? 255 - 31 : 127 - 15;
    const uint32_t small = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f);
    const uint32_t is_small = 0u - (magnitude < 0x400u ? 1 : 0);  // A branch would keep loops from being vectorised.
    return std::bit_cast<float>((small & is_small) | (((magnitude << 13) + (rebias << 23)) & ~is_small) |
                                (bits & 0x8000u) << 16);
  }
};

struct BFloat16 {
  uint16_t bits;

  static BFloat16 from(double value);
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// A boolean element. Files may store any non-zero byte for true, which `bool` must not hold.
struct Boolean {
  uint8_t bits;

  static Boolean from(double value) { return {static_cast<uint8_t>(value != 0)}; }
  explicit operator float() const { return bits != 0 ? 1 : 0; }
};

// Calls visit(T{}) with the C++ type that stores `dtype`.
template <class Visit>
decltype(auto) with_storage_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::f16: return visit(Half{});
    case DType::bf16: return visit(BFloat16{});
    case DType::i8: return visit(int8_t{});
    case DType::i16: return visit(int16_t{});
    case DType::i32: return visit(int32_t{});
    case DType::i64: return visit(int64_t{});
    case DType::u8: return visit(uint8_t{});
    case DType::u16: return visit(uint16_t{});
    case DType::u32: return visit(uint32_t{});
    case DType::u64: return visit(uint64_t{});
    case DType::boolean: break;
  }
  return visit(Boolean{});
}

// Floats round to nearest. A float becomes an integer by truncation: NaN gives 0, and a value past 64 bits
// saturates. Integers wrap when they narrow.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To::from(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::abs(value) < From{0x1p63}) return static_cast<To>(static_cast<int64_t>(value));
    if (std::isnan(value)) return 0;
    if (std::is_same_v<To, uint64_t> && value > 0 && value < From{0x1p64}) return static_cast<To>(value);
    return value > 0 ? std::numeric_limits<To>::max() : std::numeric_limits<To>::min();
  } else {
    return static_cast<To>(value);
  }
}

// Element `index` of an array of `dtype`. T is double, int64_t or uint64_t.
template <class T>
T load_element(DType dtype, const std::byte* data, int64_t index);
template <class T>
void store_element(DType dtype, std::byte* data, int64_t index, T value);

// The same for a run of elements, which are read `step` apart.
template <class T>
void load_elements(DType dtype, const std::byte* data, int64_t first, int64_t step, std::span<T> values);
template <class T>
void store_elements(DType dtype, std::byte* data, int64_t first, std::span<const T> values);

// All elements, converted to double or int64_t.
template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  std::vector<T> values(tensor.elements());
  load_elements<T>(tensor.dtype(), tensor.data(), 0, 1, values);
  return values;
}

}  // namespace dunnock
