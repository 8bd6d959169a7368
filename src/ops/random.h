// Random numbers. They follow from a seed, a step and the element's position, so any part can be computed again.
#pragma once

#include "graph/graph.h"

namespace dunnock {

struct RandomAttributes {
  uint64_t seed;
  Shape shape;
  bool is_normal;  // Uniform on [0, 1) otherwise.

  void fields(auto field) const {
    field("seed", seed);
    field("shape", shape);
    field("is_normal", is_normal);
  }
};

// Takes the step as an int64 scalar, and gives float32.
struct Random final : OpWith<RandomAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "random"; }
  Types infer(Inputs) const override { return {{DType::f32, shape}}; }
};

}  // namespace dunnock
