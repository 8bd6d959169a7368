// Ops that move elements, and resizing.
#include <utility>

#include "backends/tosa/lowering.h"

namespace dunnock::tosa {
namespace {

Tensor slice(Lowering& to, const Node& node) {
  Tensor x = to.operand(node);
  const Ints shape = node.output().shape();
  const Ints steps = node.attributes().integers("step");
  Ints start = node.attributes().integers("start");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (steps[axis] == 1 || shape[axis] == 1) continue;
    Ints indices = {std::exchange(start[axis], 0)};
    while (std::ssize(indices) < shape[axis]) indices.push_back(indices.back() + steps[axis]);
    x = to.gather(x, axis, indices);
  }
  return to.slice(x, start, shape);
}

Tensor concat(Lowering& to, const Node& node) {
  std::vector<Tensor> parts;
  for (const Value& part : node.inputs()) parts.push_back(to.tensor(part));
  return to.concat(parts, static_cast<int>(node.attributes().integer("axis")));
}

Tensor pad(Lowering& to, const Node& node) {
  need(node.attributes().text("mode") == "constant" && node.input(1).is_constant(), "TOSA pads with a constant only");
  return to.pad(to.operand(node), node.attributes().integers("before"), node.attributes().integers("after"),
                to.operand(node, 1));
}

// An index that is out of range is undefined in TOSA, so they have to be known.
Tensor gather(Lowering& to, const Node& node) {
  const auto axis = static_cast<int>(node.attributes().integer("axis"));
  const int64_t length = node.input().dim(axis);
  Ints indices;
  for (const double index : numbers_of(node.input(1))) {
    need(index >= -length && index < length, "an index is out of range");
    indices.push_back(static_cast<int64_t>(index < 0 ? index + length : index));
  }
  return to.gather(to.operand(node), axis, indices);
}

Tensor resize(Lowering& to, const Node& node) {
  Tensor x = to.operand(node);
  const Ints taps = node.attributes().integers("taps");
  const Ints all_indices = node.attributes().integers("indices");
  const std::vector<double> all_weights = node.attributes().reals("weights");
  auto index = all_indices.begin();
  auto weight = all_weights.begin();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t count = taps[axis] * node.output().dim(axis);
    if (count == 0) continue;
    need(taps[axis] == 1 || x.type == Type::f32, "it interpolates floats only");
    Ints along(x.rank(), 1);
    along[axis] = node.output().dim(axis);
    const Tensor source = x;
    for (int64_t tap = 0; tap < taps[axis]; ++tap) {
      Ints indices;
      std::vector<double> weights;
      for (int64_t i = tap; i < count; i += taps[axis]) {
        indices.push_back(index[i]);
        if (taps[axis] > 1) weights.push_back(weight[i]);
      }
      Tensor term = to.gather(source, axis, indices);
      if (taps[axis] > 1) term = to.binary(Op::mul, term, to.numbers(Type::f32, along, weights));
      x = tap == 0 ? term : to.binary(Op::add, x, term);
    }
    index += count;
    weight += taps[axis] > 1 ? count : 0;
  }
  return x;
}

}  // namespace

Rules movement_rules() {
  return {{"reshape", [](Lowering& to, const Node& n) { return to.operand(n); }},
          {"transpose",
           [](Lowering& to, const Node& n) { return to.transpose(to.operand(n), n.attributes().integers("order")); }},
          {"broadcast", [](Lowering& to, const Node& n) { return to.broadcast(to.operand(n), n.output().shape()); }},
          {"slice", slice},
          {"concat", concat},
          {"pad", pad},
          {"gather", gather},
          {"resize", resize}};
}

}  // namespace dunnock::tosa
