#include "core/element.h"

namespace dunnock {
namespace {

// Rounds to nearest even, into a 16-bit IEEE-style format with this many bits of fraction.
uint16_t encode(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  const int exponent = std::max(value == 0 ? 1 - bias : std::ilogb(value), 1 - bias);
  // The leading bit of the significand, and any carry out of it, add to the exponent field.
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + significand, infinity);
}

}  // namespace

Half Half::from(double value) {
  return {encode(value, 10)};
}

BFloat16 BFloat16::from(double value) {
  return {encode(value, 7)};
}

template <class T>
T load_element(DType dtype, const std::byte* data, int64_t index) {
  return with_storage_type(dtype, [&]<class S>(S) { return convert<T>(reinterpret_cast<const S*>(data)[index]); });
}

template <class T>
void store_element(DType dtype, std::byte* data, int64_t index, T value) {
  with_storage_type(dtype, [&]<class S>(S) { reinterpret_cast<S*>(data)[index] = convert<S>(value); });
}

template <class T>
void load_elements(DType dtype, const std::byte* data, int64_t first, int64_t step, std::span<T> values) {
  with_storage_type(dtype, [&]<class S>(S) {
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = convert<T>(reinterpret_cast<const S*>(data)[first + i * step]);
  });
}

template <class T>
void store_elements(DType dtype, std::byte* data, int64_t first, std::span<const T> values) {
  with_storage_type(dtype, [&]<class S>(S) {
    for (S* to = reinterpret_cast<S*>(data) + first; const T value : values) *to++ = convert<S>(value);
  });
}

template double load_element(DType, const std::byte*, int64_t);
template int64_t load_element(DType, const std::byte*, int64_t);
template uint64_t load_element(DType, const std::byte*, int64_t);
template void store_element(DType, std::byte*, int64_t, double);
template void store_element(DType, std::byte*, int64_t, int64_t);
template void store_element(DType, std::byte*, int64_t, uint64_t);
template void load_elements(DType, const std::byte*, int64_t, int64_t, std::span<double>);
template void load_elements(DType, const std::byte*, int64_t, int64_t, std::span<int64_t>);
template void load_elements(DType, const std::byte*, int64_t, int64_t, std::span<uint64_t>);
template void store_elements(DType, std::byte*, int64_t, std::span<const double>);
template void store_elements(DType, std::byte*, int64_t, std::span<const int64_t>);
template void store_elements(DType, std::byte*, int64_t, std::span<const uint64_t>);

}  // namespace dunnock
