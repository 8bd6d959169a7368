// Integer division with a stated direction, for a positive divisor.
#pragma once

#include <cstdint>

namespace dunnock {

constexpr int64_t floor_div(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The half-open interval [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
};

// Share `index` of `count` nearly equal shares of [0, total), each starting at a multiple of `unit`.
constexpr Range share_of(int64_t total, int64_t index, int64_t count, int64_t unit = 1) {
  const int64_t units = ceil_div(total, unit);
  const int64_t begin = ceil_div(units * index, count) * unit;
  const int64_t end = ceil_div(units * (index + 1), count) * unit;
  return {begin < total ? begin : total, end < total ? end : total};
}

}  // namespace dunnock
