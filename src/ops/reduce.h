// Reductions.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

// `max` and `min` pass NaN on. The two `arg` kinds take one axis, and give the first best index as int64.
enum class ReduceKind : uint8_t { sum, mean, max, min, product, arg_max, arg_min };

struct ReduceAttributes {
  ReduceKind kind;
  Dims axes;  // Sorted.
  void fields(auto field) const { field("axes", axes); }
};

// The reduced axes stay, with size 1.
struct Reduce final : OpWith<ReduceAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override;
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

Value reduce(ReduceKind kind, Value x, const Dims& axes);
// Removes the axes that a reduction left with size 1, unless `keep` is set.
Value drop_axes(Value reduced, const Dims& axes, bool keep = false);

}  // namespace dunnock
