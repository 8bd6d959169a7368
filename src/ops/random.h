// Random numbers. They follow from a seed, a step and the element's position, so any part can be computed again.
#pragma once

#include "graph/graph.h"

namespace dunnock {

struct RandomAttributes {
  uint64_t seed;
  Shape shape;
  bool is_normal;  // Uniform on [0, 1) otherwise.

  // Element i is scramble(scramble(i ^ key[0]) + key[1]), where the key is that of its stretch of 2^24 elements.
  static constexpr int kStretchBits = 24;
  std::array<uint32_t, 2> key(int64_t step, int64_t element) const {
    const uint64_t bits = Digest{}.then(seed, step, element >> kStretchBits).low;
    return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)};
  }

  void fields(auto field) const {
    field("seed", seed);
    field("shape", shape);
    field("is_normal", is_normal);
  }
};

// Takes the step as an int64, and gives float32. A second int64 in that operand numbers a part of a larger tensor,
// whose elements come after those of the parts before it.
struct Random final : OpWith<RandomAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "random"; }
  Types infer(Inputs) const override { return {{DType::f32, shape}}; }
};

}  // namespace dunnock
