#include "ops/detection.h"

#include "core/check.h"
#include "ops/constants.h"

namespace dunnock {

Types Suppress::infer(Inputs inputs) const {
  const Shape& boxes = inputs[0].shape();
  const Shape& scores = inputs[1].shape();
  require(scores.size() == 3 && boxes == Shape{scores[0], scores[2], 4}, "boxes {} do not fit scores {}", boxes,
          scores);
  const Shape kept = scores.with(2, limit);
  return {{DType::i64, kept}, {DType::f32, kept}, {DType::i64, {boxes[1]}}, {DType::f32, {boxes[1]}}};
}

Values suppress(Value boxes, Value scores, int64_t limit, Value overlap, Value score, Value sigma) {
  Values settings = {overlap, score, sigma ? sigma : full(boxes.graph(), DType::f32, {}, 0)};
  for (Value& setting : settings) setting = reshape(cast(setting, DType::f32), {1});
  const auto op = std::make_shared<Suppress>(SuppressAttributes{std::clamp<int64_t>(limit, 0, scores.dim(-1))});
  Node& node = add_node(op, {cast(boxes, DType::f32), cast(scores, DType::f32), concat(settings, 0)});
  return {node.output(0), node.output(1)};
}

Types RoiAlign::infer(Inputs inputs) const {
  const Value image = inputs[0];
  const Shape& regions = inputs[1].shape();
  require(image.rank() == 4 && image.elements() > 0 && regions == Shape{inputs[2].elements(), 4} && samples >= 0,
          "regions {} and their samples {} do not fit an image {}", regions, inputs[2].shape(), image.shape());
  return {{image.dtype(), {regions[0], height, width, image.dim(3)}}};
}

}  // namespace dunnock
