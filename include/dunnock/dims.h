// A short list of integers held by value: a shape, a list of axes, or strides.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#pragma GCC visibility push(default)
namespace dunnock {

class Dims {
 public:
  // Models have up to 8 axes. Lowering may split an axis in two, so there is room for a few more.
  static constexpr int kCapacity = 12;

  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values);
  static Dims filled(int size, int64_t value);
  // 0, 1, ..., size - 1.
  static Dims iota(int size);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t& operator[](int64_t index) { return values_[index]; }
  int64_t operator[](int64_t index) const { return values_[index]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }

  void push_back(int64_t value);
  bool contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }
  // The entries in [first, last).
  Dims range(int first, int last) const;
  // A copy with one entry changed.
  Dims with(int index, int64_t value) const;
  int64_t product() const { return product(0, size_); }
  int64_t product(int first, int last) const;

  friend bool operator==(const Dims& a, const Dims& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
  // Concatenation.
  friend Dims operator+(Dims a, const Dims& b);

 private:
  std::array<int64_t, kCapacity> values_{};
  int size_ = 0;
};

using Shape = Dims;

// "[1,3,224,224]".
std::string to_string(const Dims& dims);

}  // namespace dunnock
#pragma GCC visibility pop
