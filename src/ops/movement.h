// Primitives that move elements without changing them.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

struct ShapeAttribute {
  Shape shape;
  void fields(auto field) const { field("shape", shape); }
};

struct Reshape final : OpWith<ShapeAttribute> {
  using OpWith::OpWith;
  std::string_view name() const override { return "reshape"; }
  Types infer(Inputs inputs) const override;
};

struct BitcastAttributes {
  DType to;
  Shape shape;

  void fields(auto field) const {
    field("to", to);
    field("shape", shape);
  }
};

// Reads the same bytes as another type.
struct Bitcast final : OpWith<BitcastAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "bitcast"; }
  Types infer(Inputs inputs) const override;
};

// A narrower type adds a last axis for the parts of each element, and a wider one consumes it.
Value bitcast(Value x, DType to);

// Cuts the end of an axis, or fills it up with zeros.
Value with_length(Value x, int axis, int64_t length);

// Keeps the rank.
struct Broadcast final : OpWith<ShapeAttribute> {
  using OpWith::OpWith;
  std::string_view name() const override { return "broadcast"; }
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

struct TransposeAttributes {
  Dims order;
  void fields(auto field) const { field("order", order); }
};

struct Transpose final : OpWith<TransposeAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "transpose"; }
  Types infer(Inputs inputs) const override;
};

struct SliceAttributes {
  Dims start;
  Dims step;
  Shape shape;

  void fields(auto field) const {
    field("start", start);
    field("step", step);
    field("shape", shape);
  }
};

struct Slice final : OpWith<SliceAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "slice"; }
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

struct AxisAttribute {
  int axis;
  void fields(auto field) const { field("axis", axis); }
};

struct Concat final : OpWith<AxisAttribute> {
  using OpWith::OpWith;
  std::string_view name() const override { return "concat"; }
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

std::string to_string(PadMode mode);

struct PadAttributes {
  Dims before;
  Dims after;
  PadMode mode;

  void fields(auto field) const {
    field("before", before);
    field("after", after);
    field("mode", mode);
  }
};

// Inputs: x and a rank-0 fill value.
struct Pad final : OpWith<PadAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "pad"; }
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

// The index in [0, length) that padding reads at `position`, or -1 for the fill value.
int64_t padded_index(int64_t position, int64_t length, PadMode mode);

// x[start:stop:step] along one axis, with Python's rules for negative and outlying bounds.
Value slice_range(Value x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
// Entry `index` of an axis, which is dropped.
Value take(Value x, int64_t axis, int64_t index);
// Removes these axes of size 1, or all such axes if none is listed.
Value squeeze_all(Value x, const Dims& axes);
Value reverse(Value x, int64_t axis);
Values split(Value x, int64_t axis, std::span<const int64_t> sizes);
Values split_evenly(Value x, int64_t axis, int64_t parts);
Value stack(Values parts, int64_t axis);
Value tile(Value x, const Dims& repeats);
Value move_axis(Value x, int64_t from, int64_t to);
// [batch, channels, spatial...] to [batch, spatial..., channels], and back.
Value to_channels_last(Value x);
Value to_channels_first(Value x);
// On channels-last images, whose channel axis is read as [block..., channels].
Value depth_to_space(Value x, const Dims& block);
Value space_to_depth(Value x, const Dims& block);

}  // namespace dunnock
