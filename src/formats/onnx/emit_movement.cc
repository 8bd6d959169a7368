// The primitives that move, pick or resample elements, as ONNX operators.
#include <cmath>

#include "core/axes.h"
#include "formats/onnx/emitter.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/resize.h"

namespace dunnock::onnx {
namespace {

std::string_view emit_slice(const Emitter& out, const Slice& op) {
  Dims lists[4];
  for (int axis = 0; axis < op.shape.size(); ++axis) {
    if (op.shape[axis] == out.node.input(0).dim(axis) && op.step[axis] == 1) continue;
    const int64_t end = op.start[axis] + op.step[axis] * op.shape[axis];
    // A negative end would count from the back.
    const int64_t entries[] = {op.start[axis], end < 0 ? INT64_MIN : end, axis, op.step[axis]};
    for (int i = 0; i < 4; ++i) lists[i].push_back(entries[i]);
  }
  return out.add("Slice",
                 {out.inputs[0], out.list(lists[0]), out.list(lists[1]), out.list(lists[2]), out.list(lists[3])});
}

std::string_view emit_pad(const Emitter& out, const Pad& op) {
  if (op.mode == PadMode::constant) {
    std::vector<int64_t> amounts(op.before.begin(), op.before.end());
    amounts.append_range(op.after);
    return out.add("Pad", {out.inputs[0], out.list(amounts), out.inputs[1]});
  }
  std::string_view y = out.inputs[0];
  for (int axis = 0; axis < op.before.size(); ++axis) {
    const int64_t length = out.node.input(0).dim(axis);
    std::vector<int64_t> sources;
    for (int64_t i = -op.before[axis]; i < length + op.after[axis]; ++i)
      sources.push_back(padded_index(i, length, op.mode));
    if (std::ssize(sources) > length) y = out.add("Gather", {y, out.list(sources)}, {int_attribute("axis", axis)});
  }
  return y;
}

// An index that is out of range wraps here, where FlatIndex would fail the run.
std::string_view emit_flat_index(const Emitter& out, const FlatIndex& op) {
  const Shape& shape = out.node.output().shape();
  const std::string_view wide = out.apply("Cast", {int_attribute("to", element_type_for(DType::i64))});
  const std::string_view steps = out.add("Mul", {out.add("Mod", {wide, out.list(op.lengths)}), out.list(op.strides)});
  const Tensor positions({DType::i64, shape});
  for_each_index(shape, [&](const Dims& index, int64_t i) {
    positions.values<int64_t>()[i] = offset_of(index, op.position_strides);
  });
  return out.add("Add", {out.add("ReduceSum", {steps, out.list(Dims{-1})}, {int_attribute("keepdims", 0)}),
                         out.editor.constant("positions", positions)});
}

struct Convention {
  std::string_view name;
  double (*coordinate)(double i, double inputs, double outputs);
};

constexpr Convention kConventions[] = {
    {"asymmetric", [](double i, double inputs, double outputs) { return i * inputs / outputs; }},
    {"half_pixel", [](double i, double inputs, double outputs) { return (i + 0.5) * inputs / outputs - 0.5; }},
    {"align_corners",
     [](double i, double inputs, double outputs) { return outputs > 1 ? i * (inputs - 1) / (outputs - 1) : 0; }},
};

// True if the taps read where ONNX's Resize would, in "linear" mode or by rounding down or to the nearest.
bool follows(const Taps& taps, int64_t inputs, const Convention& convention, std::string_view rounding) {
  for (int64_t i = 0; i < taps.outputs(); ++i) {
    const auto last = static_cast<double>(inputs - 1);
    double wanted = convention.coordinate(static_cast<double>(i), last + 1, static_cast<double>(taps.outputs()));
    if (!rounding.empty()) wanted = std::floor(wanted + (rounding == "floor" ? 0 : 0.5));
    double centre = 0;
    for (int64_t tap = i * taps.per_output; tap < (i + 1) * taps.per_output; ++tap) {
      centre += taps.indices[tap] * (taps.per_output > 1 ? double{taps.weights[tap]} : 1);
    }
    if (taps.per_output > (rounding.empty() ? 2 : 1) || std::abs(centre - std::clamp(wanted, 0.0, last)) > 1e-3)
      return false;
  }
  return true;
}

// Any taps, as weighted gathers.
std::string_view emit_taps(const Emitter& out, std::string_view x, const Taps& taps, int axis) {
  std::string_view sum;
  for (int64_t tap = 0; tap < taps.per_output; ++tap) {
    std::vector<int64_t> indices;
    std::vector<float> weights;
    for (size_t i = tap; i < taps.indices.size(); i += taps.per_output) {
      indices.push_back(taps.indices[i]);
      weights.push_back(taps.per_output > 1 ? taps.weights[i] : 1);
    }
    std::string_view term = out.add("Gather", {x, out.list(indices)}, {int_attribute("axis", axis)});
    const Shape line = Shape::filled(out.node.output().rank(), 1).with(axis, taps.outputs());
    if (taps.per_output > 1) term = out.add("Mul", {term, out.editor.constant("taps", Tensor::from(line, weights))});
    sum = tap == 0 ? term : out.add("Add", {sum, term});
  }
  return sum;
}

std::string_view emit_resize(const Emitter& out, const Resize& op) {
  const Shape& from = out.node.input(0).shape();
  for (const std::string_view rounding : {"floor", "round_prefer_ceil", ""}) {
    for (const Convention& convention : kConventions) {
      const auto fits = [&](int64_t axis) {
        return !op.taps[axis] || follows(*op.taps[axis], from[axis], convention, rounding);
      };
      if (!std::ranges::all_of(Dims::iota(from.size()), fits)) continue;
      Attributes attributes = {
          string_attribute("coordinate_transformation_mode", convention.name),
          rounding.empty() ? string_attribute("mode", "linear") : string_attribute("nearest_mode", rounding)};
      return out.add("Resize", {out.inputs[0], "", "", out.list(out.node.output().shape())}, std::move(attributes));
    }
  }
  std::string_view y = out.inputs[0];
  for (int axis = 0; axis < from.size(); ++axis) y = op.taps[axis] ? emit_taps(out, y, *op.taps[axis], axis) : y;
  return y;
}

}  // namespace

std::string_view emit_movement(const Emitter& out) {
  const Node& node = out.node;
  if (const auto* op = node.as<Reshape>()) {
    return out.add("Reshape", {out.inputs[0], out.list(op->shape)},
                   Attributes(op->shape.contains(0) ? 1 : 0, int_attribute("allowzero", 1)));
  }
  if (const auto* op = node.as<Broadcast>()) return out.add("Expand", {out.inputs[0], out.list(op->shape)});
  if (const auto* op = node.as<Transpose>()) return out.apply("Transpose", {ints_attribute("perm", op->order)});
  if (const auto* op = node.as<Concat>()) return out.apply("Concat", {int_attribute("axis", op->axis)});
  if (const auto* op = node.as<Gather>()) return out.apply("Gather", {int_attribute("axis", op->axis)});
  if (const auto* op = node.as<Slice>()) return emit_slice(out, *op);
  if (const auto* op = node.as<Pad>()) return emit_pad(out, *op);
  if (const auto* op = node.as<FlatIndex>()) return emit_flat_index(out, *op);
  return node.as<Resize>() ? emit_resize(out, *node.as<Resize>()) : "";
}

}  // namespace dunnock::onnx
