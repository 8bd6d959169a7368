#include "dunnock/dims.h"

#include <numeric>

#include "core/check.h"

namespace dunnock {
namespace {

void check_size(size_t size) {
  if (size > Dims::kCapacity) unsupported("{} axes are more than the limit of {}", size, Dims::kCapacity);
}

}  // namespace

Dims::Dims(std::span<const int64_t> values) : size_(static_cast<int>(values.size())) {
  check_size(values.size());
  std::copy(values.begin(), values.end(), values_.begin());
}

Dims Dims::filled(int size, int64_t value) {
  check_size(size);
  Dims dims;
  dims.size_ = size;
  std::fill(dims.begin(), dims.end(), value);
  return dims;
}

Dims Dims::iota(int size) {
  Dims dims = filled(size, 0);
  std::ranges::iota(dims, 0);
  return dims;
}

void Dims::push_back(int64_t value) {
  check_size(size_ + 1);
  values_[size_++] = value;
}

Dims Dims::range(int first, int last) const {
  require(0 <= first && first <= last && last <= size_, "the shape {} has too few axes", *this);
  return Dims(std::span(begin() + first, begin() + last));
}

Dims Dims::with(int index, int64_t value) const {
  require(0 <= index && index < size_, "the shape {} has no axis {}", *this, index);
  Dims dims = *this;
  dims[index] = value;
  return dims;
}

int64_t Dims::product(int first, int last) const {
  int64_t result = 1;
  for (int i = first; i < last; ++i) {
    if (__builtin_mul_overflow(result, values_[i], &result)) fail("the shape {} is too large", *this);
  }
  return result;
}

Dims operator+(Dims a, const Dims& b) {
  for (const int64_t value : b) a.push_back(value);
  return a;
}

std::string to_string(const Dims& dims) {
  return "[" + join(dims, ",", [](int64_t value) { return std::to_string(value); }) + "]";
}

}  // namespace dunnock
