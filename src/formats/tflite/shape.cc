// Shapes, and operators that move elements.
#include <bit>
#include <numeric>

#include "core/axes.h"
#include "formats/tflite/operator.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock::tflite {
namespace {

Value reshape_to(const Call& n) {
  if (n.optional(1) && n.input(1).rank() == 1) return reshape(n.input(0), n.dims(1));
  const Shape shape = to_dims(n.options<schema::ReshapeOptions>().new_shape());
  // Old converters wrote [0] for a scalar.
  return reshape(n.input(0), shape == Shape{0} ? Shape() : shape);
}

Value transpose_axes(const Call& n) {
  Dims order = n.dims(1);
  for (int64_t& axis : order) axis = normalize_axis(axis, n.input(0).rank());
  return transpose(n.input(0), order);
}

Value concatenation(const Call& n) {
  const auto& options = n.options<schema::ConcatenationOptions>();
  return activate(concat(n.inputs(), options.axis()), options.fused_activation_function());
}

Values unpack(const Call& n) {
  const int axis = n.options<schema::UnpackOptions>().axis();
  Values parts = split_evenly(n.input(0), axis, n.output_count());
  for (Value& part : parts) part = squeeze(part, axis);
  return parts;
}

Values split_by_sizes(const Call& n) {
  const int64_t axis = n.integer(2);
  std::vector<int64_t> sizes = n.lowering().known_integers(cast(n.input(1), DType::i32));
  const int64_t total = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  std::ranges::replace(sizes, -1, n.input(0).dim(axis) - (total + 1));
  return split(n.input(0), axis, sizes);
}

Value slice_box(const Call& n) {
  Value x = n.input(0);
  const Dims starts = n.dims(1);
  const Dims sizes = n.dims(2);
  require(starts.size() == x.rank() && sizes.size() == x.rank(), "the slice does not fit {}", x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(starts[axis] >= 0, "a slice cannot start at {}", starts[axis]);
    x = slice(x, axis, starts[axis], sizes[axis] == -1 ? x.dim(axis) - starts[axis] : sizes[axis]);
  }
  return x;
}

Value strided_slice(const Call& n) {
  const auto& options = n.options<schema::StridedSliceOptions>();
  const Dims starts = n.dims(1);
  const Dims ends = n.dims(2);
  const Dims steps = n.dims(3);
  require(ends.size() == starts.size() && steps.size() == starts.size(), "begin, end and strides differ in length");
  Value x = n.input(0);
  int axis = 0;
  for (int i = 0; i < starts.size(); ++i) {
    const auto is_set = [&](int mask) { return (mask >> i & 1) != 0; };
    if (is_set(options.ellipsis_mask())) {
      const int later_new_axes = std::popcount(static_cast<unsigned>(options.new_axis_mask()) >> (i + 1));
      axis = x.rank() - (starts.size() - 1 - i - later_new_axes);
    } else if (is_set(options.new_axis_mask())) {
      x = unsqueeze(x, axis++);
    } else if (is_set(options.shrink_axis_mask())) {
      x = take(x, axis, is_set(options.begin_mask()) ? 0 : starts[i]);
    } else {
      const int64_t far = steps[i] > 0 ? limits::kTensorBytes : -limits::kTensorBytes;
      const int64_t start = is_set(options.begin_mask()) ? -far : starts[i];
      const int64_t end = is_set(options.end_mask()) ? far : ends[i] + (options.offset() ? starts[i] : 0);
      x = slice_range(x, axis++, start, end, steps[i]);
    }
  }
  return x;
}

// Splits a [count, 2] list into its columns.
std::pair<Dims, Dims> pairs_in(const Call& n, size_t input) {
  const std::vector<int64_t> list = n.lowering().known_integers(n.input(input));
  std::pair<Dims, Dims> columns;
  for (size_t i = 0; i < list.size(); ++i) (i % 2 == 0 ? columns.first : columns.second).push_back(list[i]);
  return columns;
}

Value pad_constant(const Call& n) {
  const auto [before, after] = pairs_in(n, 1);
  return pad(n.input(0), before, after, PadMode::constant, n.optional(2));
}

Value mirror_pad(const Call& n) {
  const auto [before, after] = pairs_in(n, 1);
  return pad(n.input(0), before, after,
             n.options<schema::MirrorPadOptions>().mode() == 0 ? PadMode::reflect : PadMode::symmetric);
}

Value reverse_axes(const Call& n) {
  Value x = n.input(0);
  for (const int64_t axis : n.dims(1)) x = reverse(x, axis);
  return x;
}

Value space_to_batch(const Call& n) {
  const Dims block = n.dims(1);
  const auto [before, after] = pairs_in(n, 2);
  const Value padded = pad(n.input(0), Dims{0} + before + Dims{0}, Dims{0} + after + Dims{0});
  const Value deep = space_to_depth(padded, block);
  const Shape pixels = deep.shape().range(0, deep.rank() - 1);
  const Value phases = move_axis(reshape(deep, pixels + Dims{block.product(), padded.dim(-1)}), -2, 0);
  return reshape(phases, pixels.with(0, pixels[0] * block.product()) + Dims{padded.dim(-1)});
}

Value batch_to_space(const Call& n) {
  const Value x = n.input(0);
  const Dims block = n.dims(1);
  auto [before, after] = pairs_in(n, 2);
  const Value phases = move_axis(reshape(x, Dims{block.product()} + x.shape().with(0, -1)), 0, -2);
  const Value y = depth_to_space(reshape(phases, phases.shape().range(0, x.rank() - 1) + Dims{-1}), block);
  for (Dims* crop : {&before, &after}) std::ranges::transform(*crop, crop->begin(), std::negate());
  return pad(y, Dims{0} + before + Dims{0}, Dims{0} + after + Dims{0});
}

template <Value (*kFunction)(Value, const Dims&), class Options>
Value by_blocks(const Call& n) {
  return kFunction(n.input(0), Dims::filled(2, n.options<Options>().block_size()));
}

Value shape_vector(const Call& n, const Shape& shape) {
  return cast(index_vector(n.graph(), shape), n.output_dtype());
}

}  // namespace

Operators shape_operators() {
  return {
      {"BATCH_TO_SPACE_ND", batch_to_space},
      {"BITCAST", [](const Call& n) { return bitcast(n.input(0), n.output_dtype()); }},
      {"DENSIFY", [](const Call& n) { return n.input(0); }},
      {"BROADCAST_ARGS", [](const Call& n) { return shape_vector(n, broadcast_shapes(n.dims(0), n.dims(1))); }},
      {"BROADCAST_TO", [](const Call& n) { return broadcast(n.input(0), n.dims(1)); }},
      {"CONCATENATION", concatenation},
      {"DEPTH_TO_SPACE", by_blocks<depth_to_space, schema::DepthToSpaceOptions>},
      {"EXPAND_DIMS", [](const Call& n) { return unsqueeze(n.input(0), n.integer(1)); }},
      {"FILL", [](const Call& n) { return broadcast(reshape(n.input(1), {}), n.dims(0)); }},
      {"MIRROR_PAD", mirror_pad},
      {"PACK", [](const Call& n) { return stack(n.inputs(), n.options<schema::PackOptions>().axis()); }},
      {"PAD", pad_constant},
      {"PADV2", pad_constant},
      {"RANGE", [](const Call& n) { return arange(n.lowering(), n.input(0), n.input(1), n.input(2), DType::f32); }},
      {"RANK", [](const Call& n) { return full(n.graph(), DType::i32, {}, n.input(0).rank()); }},
      {"RESHAPE", reshape_to},
      {"REVERSE_V2", reverse_axes},
      {"SHAPE", [](const Call& n) { return shape_vector(n, n.input(0).shape()); }},
      {"SLICE", slice_box},
      {"SPACE_TO_BATCH_ND", space_to_batch},
      {"SPACE_TO_DEPTH", by_blocks<space_to_depth, schema::SpaceToDepthOptions>},
      {"SPLIT", [](const Call& n) { return split_evenly(n.input(1), n.integer(0), n.output_count()); }},
      {"SPLIT_V", split_by_sizes},
      {"SQUEEZE",
       [](const Call& n) {
         return squeeze_all(n.input(0), to_dims(n.options<schema::SqueezeOptions>().squeeze_dims()));
       }},
      {"STRIDED_SLICE", strided_slice},
      {"TILE", [](const Call& n) { return tile(n.input(0), n.dims(1)); }},
      {"TRANSPOSE", transpose_axes},
      {"UNPACK", unpack},
      {"ZEROS_LIKE", [](const Call& n) { return full(n.graph(), n.input(0).dtype(), n.input(0).shape(), 0); }},
  };
}

}  // namespace dunnock::tflite
