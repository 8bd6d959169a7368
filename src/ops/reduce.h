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

enum class CumulativeKind : uint8_t { sum, product, log_sum_exp };

struct CumulativeAttributes {
  CumulativeKind kind;
  int axis;

  void fields(auto field) const {
    field("kind", kind);
    field("axis", axis);
  }
};

// Entry i along the axis folds the entries up to and including i.
struct Cumulative final : OpWith<CumulativeAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "cumulative"; }
  Types infer(Inputs inputs) const override { return {inputs[0].type()}; }
};

struct ArgSortAttributes {
  int64_t count;
  bool descending;

  void fields(auto field) const {
    field("count", count);
    field("descending", descending);
  }
};

// The int64 positions of the first `count` entries in sorted order, along the last axis. Equal entries keep their
// order, and NaN is the largest.
struct ArgSort final : OpWith<ArgSortAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "arg_sort"; }
  Types infer(Inputs inputs) const override;
};

Value cumulative(CumulativeKind kind, Value x, int64_t axis, bool exclusive = false, bool backwards = false);
// The values and their positions.
Values top_k(Value x, int64_t count, int64_t axis, bool largest = true);

Value reduce(ReduceKind kind, Value x, const Dims& axes);
// Removes the axes that a reduction left with size 1, unless `keep` is set.
Value drop_axes(Value reduced, const Dims& axes, bool keep = false);

}  // namespace dunnock
