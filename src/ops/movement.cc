#include "ops/movement.h"

#include "core/axes.h"
#include "core/check.h"
#include "core/integer.h"
#include "ops/constants.h"

namespace dunnock {

Types Reshape::infer(Inputs inputs) const {
  require(shape.product() == inputs[0].elements(), "cannot reshape {} to {}", inputs[0].shape(), shape);
  return {inputs[0].type().with_shape(shape)};
}

Value reshape(Value x, Shape shape) {
  if (int64_t* open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    const int64_t known = -shape.product();
    require(known > 0 && x.elements() % known == 0, "cannot reshape {} to {}", x.shape(), shape);
    *open = x.elements() / known;
  }
  if (shape == x.shape()) return x;
  // A bias is given a higher rank to be added, and its old one to be folded into a layer.
  if (is_constant(x) && produced_by<Reshape>(x) && x.producer().input(0).shape() == shape) return x.producer().input(0);
  return apply<Reshape>({shape}, {x});
}

Value unsqueeze(Value x, int64_t axis) {
  const int at = normalize_axis(axis, x.rank() + 1);
  return reshape(x, x.shape().range(0, at) + Dims{1} + x.shape().range(at, x.rank()));
}

Value squeeze(Value x, int64_t axis) {
  return squeeze_all(x, {axis});
}

Value squeeze_all(Value x, const Dims& axes) {
  const Dims listed = normalize_axes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(x.dim(axis) == 1 || !listed.contains(axis), "cannot remove axis {} of {}, since its size is not 1", axis,
            x.shape());
    if (x.dim(axis) != 1 || !(axes.empty() || listed.contains(axis))) shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Types Bitcast::infer(Inputs inputs) const {
  const TensorType type = {to, shape};
  require(type.bytes() == inputs[0].type().bytes(), "cannot read {} as {}", inputs[0].type(), type);
  return {type};
}

Value with_length(Value x, int axis, int64_t length) {
  const Dims none = Dims::filled(x.rank(), 0);
  return pad(x, none, none.with(normalize_axis(axis, x.rank()), length - x.dim(axis)));
}

Value bitcast(Value x, DType to) {
  const auto parts = static_cast<int64_t>(size_of(x.dtype()) / size_of(to));
  const Shape shape = parts == 0 ? x.shape().range(0, x.rank() - 1) : parts == 1 ? x.shape() : x.shape() + Dims{parts};
  return apply<Bitcast>({to, shape}, {x});
}

Types Broadcast::infer(Inputs inputs) const {
  const Shape& from = inputs[0].shape();
  require(from.size() == shape.size() && broadcast_shapes(from, shape) == shape, "cannot broadcast {} to {}", from,
          shape);
  return {inputs[0].type().with_shape(shape)};
}

OpPtr Broadcast::transposed(Inputs, const Dims& order) const {
  return std::make_shared<Broadcast>(ShapeAttribute{permute(shape, order)});
}

Value broadcast(Value x, const Shape& shape) {
  x = reshape(x, with_rank(x.shape(), shape.size()));
  return x.shape() == shape ? x : apply<Broadcast>({shape}, {x});
}

Types Transpose::infer(Inputs inputs) const {
  const Value x = inputs[0];
  require(order.size() == x.rank() && is_permutation(order), "{} is not an order of the axes of {}", order, x.shape());
  return {x.type().with_shape(permute(x.shape(), order))};
}

Value transpose(Value x, const Dims& order) {
  return order == Dims::iota(x.rank()) ? x : apply<Transpose>({order}, {x});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  return transpose(x, moving_axis(x.rank(), normalize_axis(from, x.rank()), normalize_axis(to, x.rank())));
}

Value to_channels_last(Value x) {
  return move_axis(x, 1, -1);
}

Value to_channels_first(Value x) {
  return move_axis(x, -1, 1);
}

Types Slice::infer(Inputs inputs) const {
  const Shape& from = inputs[0].shape();
  for (int axis = 0; axis < from.size(); ++axis) {
    if (shape[axis] == 0) continue;
    const auto inside = [&](__int128 index) { return index >= 0 && index < from[axis]; };
    require(step[axis] != 0 && inside(start[axis]) && inside(start[axis] + __int128{step[axis]} * (shape[axis] - 1)),
            "a slice of {} entries from {} in steps of {} does not fit axis {} of {}", shape[axis], start[axis],
            step[axis], axis, from);
  }
  return {inputs[0].type().with_shape(shape)};
}

OpPtr Slice::transposed(Inputs, const Dims& order) const {
  return std::make_shared<Slice>(SliceAttributes{permute(start, order), permute(step, order), permute(shape, order)});
}

Value slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  const int at = normalize_axis(axis, x.rank());
  require(count >= 0, "a slice cannot have {} entries", count);
  if (count <= 1) step = 1;
  if (count == 0) start = 0;
  if (start == 0 && step == 1 && count == x.dim(at)) return x;
  const Dims starts = Dims::filled(x.rank(), 0).with(at, start);
  return apply<Slice>({starts, Dims::filled(x.rank(), 1).with(at, step), x.shape().with(at, count)}, {x});
}

Value slice_range(Value x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  require(step != 0, "the step of a slice cannot be 0");
  const int64_t length = x.dim(axis);
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto bound = [&](int64_t at) { return std::clamp(at < 0 ? at + length : at, lowest, length + lowest); };
  step = std::clamp(step, -length - 1, length + 1);
  const int64_t distance = step > 0 ? bound(stop) - bound(start) : bound(start) - bound(stop);
  return slice(x, axis, bound(start), std::max<int64_t>(ceil_div(distance, std::abs(step)), 0), step);
}

Value take(Value x, int64_t axis, int64_t index) {
  return squeeze(slice(x, axis, checked_index(index, x.dim(axis)), 1), axis);
}

Value reverse(Value x, int64_t axis) {
  return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Values split(Value x, int64_t axis, std::span<const int64_t> sizes) {
  Values parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(slice(x, axis, start, size));
    start += size;
  }
  require(start == x.dim(axis), "parts of {} entries in all do not cover axis {} of {}", start, axis, x.shape());
  return parts;
}

Values split_evenly(Value x, int64_t axis, int64_t parts) {
  require(parts > 0 && x.dim(axis) % parts == 0, "axis {} of {} has no {} equal parts", axis, x.shape(), parts);
  return split(x, axis, std::vector<int64_t>(parts, x.dim(axis) / parts));
}

Types Concat::infer(Inputs inputs) const {
  TensorType type = inputs[0].type();
  type.shape[axis] = 0;
  const Shape others = type.shape;
  for (const Value part : inputs) {
    require(part.dtype() == type.dtype && part.rank() == others.size() && part.shape().with(axis, 0) == others,
            "cannot join {} and {} along axis {}", inputs[0].type(), part.type(), axis);
    type.shape[axis] += part.dim(axis);
  }
  return {type};
}

OpPtr Concat::transposed(Inputs, const Dims& order) const {
  return std::make_shared<Concat>(AxisAttribute{static_cast<int>(inverse_permutation(order)[axis])});
}

Value concat(const Values& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  const int at = normalize_axis(axis, parts[0].rank());
  return parts.size() == 1 ? parts[0] : apply<Concat>({at}, parts);
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

std::string to_string(PadMode mode) {
  constexpr const char* kNames[] = {"constant", "reflect", "symmetric", "edge", "wrap"};
  return kNames[static_cast<int>(mode)];
}

Types Pad::infer(Inputs inputs) const {
  TensorType type = inputs[0].type();
  require(inputs[1].dtype() == type.dtype, "cannot pad {} with a value of type {}", type.dtype, inputs[1].dtype());
  for (int axis = 0; axis < type.shape.size(); ++axis) {
    const int64_t added = before[axis] + after[axis];
    require(mode == PadMode::constant || type.shape[axis] > 0 || added == 0, "cannot {}-pad an empty axis", mode);
    type.shape[axis] += added;
  }
  return {type};
}

OpPtr Pad::transposed(Inputs, const Dims& order) const {
  return std::make_shared<Pad>(PadAttributes{permute(before, order), permute(after, order), mode});
}

int64_t padded_index(int64_t position, int64_t length, PadMode mode) {
  if (position >= 0 && position < length) return position;
  if (mode == PadMode::constant) return -1;
  if (mode == PadMode::edge || length == 1) return position < 0 ? 0 : length - 1;
  const int64_t period = mode == PadMode::wrap ? length : mode == PadMode::symmetric ? 2 * length : 2 * length - 2;
  const int64_t phase = position - floor_div(position, period) * period;
  return phase < length ? phase : period - phase - (mode == PadMode::symmetric ? 1 : 0);
}

Value pad(Value x, const Dims& before, const Dims& after, PadMode mode, Value fill) {
  require(before.size() == x.rank() && after.size() == x.rank(), "the padding {} and {} does not fit {}", before, after,
          x.shape());
  PadAttributes added = {before, after, mode};
  for (int axis = 0; axis < x.rank(); ++axis) {
    // Negative padding cuts, even into the padding on the other side.
    const int64_t length = x.dim(axis);
    const auto is_sane = [](int64_t amount) { return amount > -limits::kTensorBytes && amount < limits::kTensorBytes; };
    require(is_sane(before[axis]) && is_sane(after[axis]) && length + before[axis] + after[axis] >= 0,
            "the padding {} and {} does not fit {}", before, after, x.shape());
    const int64_t total = length + before[axis] + after[axis];
    const int64_t first = std::clamp<int64_t>(-before[axis], 0, length);
    x = slice(x, axis, first, std::clamp(length + after[axis], first, length) - first);
    added.before[axis] = std::clamp<int64_t>(before[axis], 0, total);
    added.after[axis] = total - added.before[axis] - x.dim(axis);
  }
  if (added.before == Dims::filled(x.rank(), 0) && added.after == added.before) return x;
  return apply<Pad>(added, {x, fill ? reshape(fill, {}) : full(x.graph(), x.dtype(), {}, 0)});
}

Value tile(Value x, const Dims& repeats) {
  require(repeats.size() == x.rank(), "the repeats {} do not fit {}", repeats, x.shape());
  // The short copies go first, while there are few of them.
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    const Value row = unsqueeze(x, axis);
    const Value copies = broadcast(row, row.shape().with(axis, repeats[axis]));
    x = reshape(copies, x.shape().with(axis, x.dim(axis) * repeats[axis]));
  }
  return x;
}

Value depth_to_space(Value x, const Dims& block) {
  const int spatial = block.size();
  const bool positive = std::all_of(block.begin(), block.end(), [](int64_t size) { return size > 0; });
  require(x.rank() == spatial + 2 && positive && x.dim(-1) % block.product() == 0, "blocks of {} do not fit {}", block,
          x.shape());
  const int64_t channels = x.dim(-1) / block.product();
  const Value blocks = reshape(x, x.shape().range(0, spatial + 1) + block + Dims{channels});
  Dims order = {0};
  Shape shape = {x.dim(0)};
  for (int axis = 1; axis <= spatial; ++axis) {
    order = order + Dims{axis, axis + spatial};
    shape.push_back(x.dim(axis) * block[axis - 1]);
  }
  return reshape(transpose(blocks, order + Dims{2 * spatial + 1}), shape + Dims{channels});
}

Value space_to_depth(Value x, const Dims& block) {
  const int spatial = block.size();
  require(x.rank() == spatial + 2, "blocks of {} do not fit {}", block, x.shape());
  Shape tiled = {x.dim(0)};
  Dims outer = {0};
  Dims inner;
  for (int axis = 1; axis <= spatial; ++axis) {
    const int64_t size = block[axis - 1];
    require(size > 0 && x.dim(axis) % size == 0, "blocks of {} do not fit {}", block, x.shape());
    tiled = tiled + Dims{x.dim(axis) / size, size};
    outer.push_back(2 * axis - 1);
    inner.push_back(2 * int64_t{axis});
  }
  const Value blocks = transpose(reshape(x, tiled + Dims{x.dim(-1)}), outer + inner + Dims{2 * spatial + 1});
  return reshape(blocks, permute(tiled, outer) + Dims{block.product() * x.dim(-1)});
}

}  // namespace dunnock
