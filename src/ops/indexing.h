// Primitives that read or write at computed positions. Indices are int32 or int64; negative ones count from the end,
// and one that is out of range fails the run.
#pragma once

#include <optional>

#include "core/check.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace dunnock {

// Inputs: x and a vector of indices, which takes the place of `axis`.
struct Gather final : OpWith<AxisAttribute> {
  using OpWith::OpWith;
  std::string_view name() const override { return "gather"; }
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

struct FlatIndexAttributes {
  Dims lengths;  // Of the axes that the entries of one index address, as are their strides.
  Dims strides;
  Dims position_strides;  // Of the index's own position.

  void fields(auto field) const {
    field("lengths", lengths);
    field("strides", strides);
    field("position_strides", position_strides);
  }
};

// Checks indices[..., entries] and makes each one int64 offset. With it, every form of gather and scatter is one
// along a single axis.
struct FlatIndex final : OpWith<FlatIndexAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "flat_index"; }
  Types infer(Inputs inputs) const override { return {{DType::i64, inputs[0].shape().range(0, inputs[0].rank() - 1)}}; }
};

// How an update joins what is there: a BinaryKind, or nothing to replace it.
using Combine = std::optional<BinaryKind>;

struct ScatterAttributes {
  bool replaces;
  BinaryKind kind;

  void fields(auto field) const {
    field("replaces", replaces);
    field("kind", kind);
  }
};

// Inputs: x[rows, columns], a vector of row indices, and a row of updates for each. They are applied in order.
struct Scatter final : OpWith<ScatterAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "scatter"; }
  Types infer(Inputs inputs) const override;
};

// For a boolean vector: the positions that are true, filled up with zeros, and their number.
struct Compact final : Op {
  std::string_view name() const override { return "compact"; }
  Types infer(Inputs inputs) const override { return {{DType::i64, inputs[0].shape()}, {DType::i64, {}}}; }
};

// Each index replaces the coordinate along `axis` of its own position.
Value gather_elements(Value x, Value indices, int64_t axis);
Value scatter_elements(Value x, Value indices, Value updates, int64_t axis, Combine combine = {});
// The last axis of `indices` addresses the leading axes of x, after `batch_axes` that both share.
Value gather_nd(Value x, Value indices, int64_t batch_axes = 0);
Value scatter_nd(Value x, Value indices, Value updates, Combine combine = {});
// `axis` is that of the result which counts to `depth`. Indices outside it give `off` throughout.
Value one_hot(Value indices, int64_t depth, int64_t axis, Value on, Value off);
// Reverses the first lengths[b] entries along `time_axis` of each sample b.
Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis);

// `indices` as int32 or int64. Throws if they are not integers.
Value as_indices(Value indices);

}  // namespace dunnock
