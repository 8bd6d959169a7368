// Pieces of OpenCL C. Only numbers and our own words go into them, and never a name from the model.
#pragma once

#include <fmt/format.h>

#include <initializer_list>

#include "dunnock/plugin.hpp"

namespace dunnock::opencl {

using plugin::Ints;
using plugin::Node;
using plugin::product;
using plugin::Value;
using Code = std::string;

inline int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

struct Field {
  Field(std::string_view name, Code code) : name(name), code(std::move(code)) {}
  Field(std::string_view name, int64_t number) : name(name), code(std::to_string(number)) {}

  std::string_view name;
  Code code;
};

// Replaces each $name.
Code fill(std::string_view pattern, std::initializer_list<Field> fields);

// 16-bit floats are held as their bits, and booleans as 0 or 1.
Code type_name(dnk_dtype dtype);
inline bool is_real(dnk_dtype dtype) {
  return dtype <= DNK_FLOAT64;
}
inline bool is_signed(dnk_dtype dtype) {
  return dtype >= DNK_INT8 && dtype <= DNK_INT64;
}
Code literal(float value);

// Positions are of the type uint, and may wrap on the way.
Ints strides_of(const Ints& shape);
// The same, but 0 along each axis of size 1.
Ints broadcast_strides(const Ints& shape);
Code coordinate(const Code& position, const Ints& shape, size_t axis);
// The sum of the position's coordinates times the strides.
Code offset_of(const Code& position, const Ints& shape, const Ints& strides);

// A shape as [outer, length, inner].
struct AroundAxis {
  AroundAxis(const Ints& shape, size_t axis)
      : outer(product(std::span(shape).first(axis))),
        length(shape[axis]),
        inner(product(std::span(shape).subspan(axis + 1))) {}

  // The position of entry `j` in the line of this number.
  Code at(const Code& line, const Code& j) const;

  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace dunnock::opencl
