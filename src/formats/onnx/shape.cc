// Constants, shapes, and operators that move elements.
#include <cmath>

#include "core/axes.h"
#include "core/integer.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

Value constant(const Call& n) {
  if (const AttributeProto* value = n.find(n.has("value") ? "value" : "sparse_value"); value && value->tensor) {
    return n.graph().add_constant(value->tensor->constant);
  }
  if (n.has("value_int")) return reshape(index_vector(n.graph(), Dims{n.integer("value_int")}), {});
  if (n.has("value_ints")) return index_vector(n.graph(), n.find("value_ints")->ints);
  if (n.has("value_float")) return full(n.graph(), DType::f32, {}, n.real("value_float"));
  require(n.has("value_floats"), "the constant has no value");
  const std::vector<float>& values = n.find("value_floats")->floats;
  return n.graph().add_constant(Tensor::from({std::ssize(values)}, values));
}

Value constant_of_shape(const Call& n) {
  const Shape shape = n.lowering().known_dims(n.input(0));
  return n.has("value") ? broadcast(reshape(constant(n), {}), shape) : full(n.graph(), DType::f32, shape, 0);
}

Value shape(const Call& n) {
  const Shape& dims = n.input(0).shape();
  const auto bound = [&](int64_t at) {
    return static_cast<int>(std::clamp<int64_t>(at < 0 ? at + dims.size() : at, 0, dims.size()));
  };
  const int start = bound(n.integer("start", 0));
  return index_vector(n.graph(), dims.range(start, std::max(start, bound(n.integer("end", dims.size())))));
}

Value size(const Call& n) {
  return full(n.graph(), DType::i64, {}, static_cast<double>(n.input(0).elements()));
}

Value range(const Call& n) {
  return arange(n.lowering(), n.input(0), n.input(1), n.input(2));
}

Value reshape_to(const Call& n) {
  const Value x = n.input(0);
  Shape shape = n.lowering().known_dims(n.input(1));
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !n.flag("allowzero")) shape[axis] = x.dim(axis);
  }
  return reshape(x, shape);
}

Value flatten(const Call& n) {
  const Value x = n.input(0);
  const int64_t given = n.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : normalize_axis(given, x.rank());
  return reshape(x, {x.shape().product(0, axis), x.shape().product(axis, x.rank())});
}

Value squeeze_axes(const Call& n) {
  const Value x = n.input(0);
  return squeeze_all(x, Dims(n.list("axes", 1)));
}

Value unsqueeze_axes(const Call& n) {
  const Value x = n.input(0);
  const Dims given(n.list("axes", 1));
  const int rank = x.rank() + given.size();
  const Dims axes = normalize_axes(given, rank);
  Shape shape;
  for (int axis = 0, kept = 0; axis < rank; ++axis) shape.push_back(axes.contains(axis) ? 1 : x.dim(kept++));
  return reshape(x, shape);
}

Value transpose_axes(const Call& n) {
  Dims order = n.dims("perm");
  if (order.empty()) {
    order = Dims::iota(n.input(0).rank());
    std::reverse(order.begin(), order.end());
  }
  return transpose(n.input(0), order);
}

Value expand(const Call& n) {
  return broadcast(n.input(0), broadcast_shapes(n.input(0).shape(), n.lowering().known_dims(n.input(1))));
}

Value slice_axes(const Call& n) {
  Value x = n.input(0);
  const Dims starts(n.list("starts", 1));
  const Dims ends(n.list("ends", 2));
  Dims axes(n.list("axes", 3));
  Dims steps(n.list("steps", 4));
  if (axes.empty()) axes = Dims::iota(starts.size());
  if (steps.empty()) steps = Dims::filled(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "starts, ends, axes and steps differ in length");
  for (int i = 0; i < starts.size(); ++i) {
    // Unlike Python, ONNX moves a start before the first entry onto it, even when stepping backwards.
    x = slice_range(x, axes[i], std::max(starts[i], -x.dim(axes[i])), ends[i], steps[i]);
  }
  return x;
}

Values split_axis(const Call& n) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", 0);
  std::vector<int64_t> sizes = n.list("split", 1);
  if (sizes.empty()) {
    const auto parts = static_cast<int64_t>(n.output_count());
    const int64_t each = ceil_div(x.dim(axis), parts);
    for (int64_t i = 0; i < parts; ++i) sizes.push_back(std::clamp<int64_t>(x.dim(axis) - i * each, 0, each));
  }
  return split(x, axis, sizes);
}

Value pad_axes(const Call& n) {
  constexpr PadMode kModes[] = {PadMode::constant, PadMode::reflect, PadMode::edge, PadMode::wrap};
  const Value x = n.input(0);
  const std::vector<int64_t> pads = n.list("pads", 1);
  const Dims axes = n.optional(3) ? n.lowering().known_dims(n.input(3)) : Dims::iota(x.rank());
  require(std::ssize(pads) == 2 * int64_t{axes.size()}, "{} pads do not fit {} axes", pads.size(), axes.size());
  Dims before = Dims::filled(x.rank(), 0);
  Dims after = before;
  for (int i = 0; i < axes.size(); ++i) {
    before[normalize_axis(axes[i], x.rank())] = pads[i];
    after[normalize_axis(axes[i], x.rank())] = pads[i + axes.size()];
  }
  const Value fill = n.optional(2) && n.input(2).elements() > 0 ? n.input(2) : scalar_like(x, n.real("value", 0));
  return pad(x, before, after, kModes[n.choice("mode", {"constant", "reflect", "edge", "wrap"})], fill);
}

Value center_crop_pad(const Call& n) {
  const Value x = n.input(0);
  const Dims sizes = n.lowering().known_dims(n.input(1));
  const Dims axes = n.has("axes") ? n.dims("axes") : Dims::iota(x.rank());
  require(sizes.size() == axes.size(), "{} sizes do not fit {} axes", sizes.size(), axes.size());
  Dims before = Dims::filled(x.rank(), 0);
  Dims after = before;
  for (int i = 0; i < axes.size(); ++i) {
    require(sizes[i] >= 0, "a size cannot be {}", sizes[i]);
    const int axis = normalize_axis(axes[i], x.rank());
    before[axis] = (sizes[i] - x.dim(axis)) / 2;
    after[axis] = sizes[i] - x.dim(axis) - before[axis];
  }
  return pad(x, before, after);
}

// Reads the channel axis as [rows, rest], and makes it [rest, rows].
Value transpose_channels(Value x, int64_t rows) {
  const Value matrix = reshape(x, {x.dim(0), rows, rows > 0 ? x.dim(1) / rows : 0, x.dim(2) * x.dim(3)});
  return reshape(transpose(matrix, {0, 2, 1, 3}), x.shape());
}

Value depth_to_space_2d(const Call& n) {
  const Dims block = Dims::filled(2, n.integer("blocksize"));
  Value x = n.input(0);
  require(block[0] > 0, "the block size must be positive");
  if (n.choice("mode", {"DCR", "CRD"}) == 1) x = transpose_channels(x, x.dim(1) / block.product());
  return to_channels_first(depth_to_space(to_channels_last(x), block));
}

Value space_to_depth_2d(const Call& n) {
  const Dims block = Dims::filled(2, n.integer("blocksize"));
  const Value y = to_channels_first(space_to_depth(to_channels_last(n.input(0)), block));
  return n.choice("mode", {"DCR", "CRD"}) == 1 ? transpose_channels(y, block.product()) : y;
}

Values dropout(const Call& n) {
  const Value x = n.input(0);
  if (const TrainingMode* training = n.lowering().training(); training != nullptr && training->step) {
    const double rate = n.optional(1) ? n.lowering().known_number(n.input(1)) : n.real("ratio", 0.5f);
    require(rate >= 0 && rate < 1, "the ratio must be from 0 up to 1, not {}", rate);
    const Value noise = n.random(x.shape(), false);
    // The mask is a factor, which the gradient can use again.
    const Value mask =
        cast(select(less(noise, scalar_like(noise, rate)), scalar_like(noise, 0), scalar_like(noise, 1 / (1 - rate))),
             x.dtype());
    return {rate > 0 ? x * mask : x,
            cast(less(scalar_like(mask, 0), mask), n.opset() < 10 ? x.dtype() : DType::boolean)};
  }
  const bool asks_for_it = n.optional(2) && n.lowering().known_integer(n.input(2)) != 0;
  if (asks_for_it && (!n.optional(1) || n.lowering().known_number(n.input(1)) != 0)) {
    unsupported("dropout in training mode is not supported; export the model for inference");
  }
  return {x, full(n.graph(), n.opset() < 10 ? x.dtype() : DType::boolean, x.shape(), 1)};
}

}  // namespace

Operators shape_operators() {
  return {
      {"BitCast", [](const Call& n) { return bitcast(n.input(0), dtype_for(n.integer("to"))); }, "to"},
      {"CenterCropPad", center_crop_pad, "axes"},
      {"Concat", [](const Call& n) { return concat(n.inputs(), n.integer("axis")); }, "axis"},
      {"Constant", constant, "value sparse_value value_int value_ints value_float value_floats"},
      {"ConstantOfShape", constant_of_shape, "value"},
      {"DepthToSpace", depth_to_space_2d, "blocksize mode"},
      {"Dropout", dropout, "ratio seed"},
      {"Expand", expand},
      {"Flatten", flatten, "axis"},
      {"Identity", [](const Call& n) { return n.input(0); }},
      {"Pad", pad_axes, "mode pads value"},
      {"Range", range, "stash_type"},
      {"Reshape", reshape_to, "allowzero"},
      {"Shape", shape, "start end"},
      {"Size", size},
      {"Slice", slice_axes, "starts ends axes"},
      {"SpaceToDepth", space_to_depth_2d, "blocksize mode"},
      {"Split", split_axis, "axis split num_outputs"},
      {"Squeeze", squeeze_axes, "axes"},
      {"Tile", [](const Call& n) { return tile(n.input(0), n.lowering().known_dims(n.input(1))); }},
      {"Transpose", transpose_axes, "perm"},
      {"Unsqueeze", unsqueeze_axes, "axes"},
  };
}

}  // namespace dunnock::onnx
