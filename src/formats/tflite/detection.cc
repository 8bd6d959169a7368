// Non-maximum suppression, and the post-processing of SSD detectors. All their results have a fixed size.
#include "ops/detection.h"

#include <flatbuffers/flexbuffers.h>

#include <cfloat>

#include "formats/tflite/operator.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace dunnock::tflite {
namespace {

// The float just below x, which turns "above" into "at or above".
Value just_below(Value x) {
  return x - abs(x) * 0x1.000002p-24 - FLT_MIN;
}

Value is_kept(Value boxes) {
  return less_equal(scalar_like(boxes, 0), boxes);
}

Value count_of(Value mask, DType dtype) {
  return reduce_sum(cast(mask, dtype), {0});
}

// Version 5 has a sigma, and gives the scores too.
template <bool kSoft>
Values non_max_suppression(const Call& n) {
  const int64_t limit = n.integer(2);
  require(limit >= 0, "it cannot keep {} boxes", limit);
  const Values kept = suppress(unsqueeze(n.input(0), 0), reshape(n.input(1), {1, 1, -1}), limit, just_below(n.input(3)),
                               n.input(4), n.optional(5));
  const Value boxes = reshape(kept[0], {kept[0].elements()});
  const Value indices = with_length(cast(maximum(boxes, scalar_like(boxes, 0)), DType::i32), 0, limit);
  const Value count = reshape(count_of(is_kept(boxes), DType::i32), {});
  return kSoft ? Values{indices, with_length(reshape(kept[1], boxes.shape()), 0, limit), count}
               : Values{indices, count};
}

// The options of a custom operator, as a FlexBuffers map.
class Settings {
 public:
  explicit Settings(std::span<const uint8_t> bytes) {
    std::vector<uint8_t> visited;
    require(!bytes.empty() && flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited),
            "its options are damaged");
    map_ = flexbuffers::GetRoot(bytes.data(), bytes.size()).AsMap();
  }

  float real(const char* key) const { return find(key).AsFloat(); }
  int64_t count(const char* key, int fallback = 0) const {
    const double value = map_[key].IsNull() ? fallback : find(key).AsDouble();
    require(value >= 1 && value <= INT32_MAX, "the option {} must be positive", key);
    return static_cast<int64_t>(value);
  }
  bool flag(const char* key) const { return !map_[key].IsNull() && find(key).AsDouble() != 0; }

 private:
  flexbuffers::Reference find(const char* key) const {
    require(map_[key].IsNumeric() || map_[key].IsBool(), "the option {} is missing", key);
    return map_[key];
  }

  flexbuffers::Map map_ = flexbuffers::Map::EmptyMap();
};

// From offsets to anchors [y, x, height, width], to corners.
Value decode_boxes(const Call& n, const Settings& settings) {
  const std::vector<float> scales = {settings.real("y_scale"), settings.real("x_scale"), settings.real("h_scale"),
                                     settings.real("w_scale")};
  const Values offsets =
      split_evenly(slice(n.input(0), -1, 0, 4) / n.graph().add_constant(Tensor::from({4}, scales)), -1, 2);
  const Values anchors = split_evenly(n.input(2), -1, 2);
  const Value centre = offsets[0] * anchors[1] + anchors[0];
  const Value half = exp(offsets[1]) * anchors[1] * 0.5;
  return concat({centre - half, centre + half}, -1);
}

// Gives boxes, classes, scores, and their number. The regular form suppresses each class by itself; the fast one
// suppresses each box once, by its best class.
Values detection_post_process(const Call& n) {
  const Settings settings(n.custom_options());
  const Value boxes = decode_boxes(n, settings);
  const int64_t classes = settings.count("num_classes");
  const int64_t limit = settings.count("max_detections");
  const int64_t per_box = settings.count("max_classes_per_detection");
  const Value scores =
      slice(squeeze(n.input(1), 0), -1, n.input(1).dim(-1) - classes, classes);  // Less the background.
  const auto keep = [&](Value lists, int64_t most) {
    const Value lowest = just_below(scalar_like(scores, settings.real("nms_score_threshold")));
    return suppress(boxes, unsqueeze(transpose(lists, {1, 0}), 0), most,
                    scalar_like(scores, settings.real("nms_iou_threshold")), lowest);
  };

  Value kept;
  Values best;  // Scores and classes.
  if (settings.flag("use_regular_nms")) {
    const Values lists = keep(scores, settings.count("detections_per_class", 100));
    const Value all = reshape(select(is_kept(lists[0]), lists[1], scalar_like(scores, -FLT_MAX)), {-1});
    best = top_k(all, std::min(limit, all.dim(0)), 0);
    kept = gather(reshape(lists[0], {-1}), best[1], 0);
    best = {unsqueeze(best[0], 1), unsqueeze(best[1] / static_cast<double>(lists[0].dim(2)), 1)};
  } else {
    kept = reshape(keep(reduce_max(scores, {1}), limit)[0], {-1});
    best = top_k(gather(scores, kept, 0), std::min(per_box, classes), 1);
  }
  const auto output = [&](Value x) {
    const Value shown = select(reshape(is_kept(kept), Shape::filled(x.rank(), 1).with(0, -1)), cast(x, DType::f32),
                               scalar_like(scores, 0));
    return unsqueeze(with_length(reshape(shown, Dims{-1} + x.shape().range(2, x.rank())), 0, limit * per_box), 0);
  };
  const Value corners = broadcast(unsqueeze(gather(squeeze(boxes, 0), kept, 0), 1), best[0].shape() + Dims{4});
  return {output(corners), output(best[1]), output(best[0]), count_of(is_kept(kept), DType::f32)};
}

}  // namespace

Operators detection_operators() {
  return {
      {"NON_MAX_SUPPRESSION_V4", non_max_suppression<false>},
      {"NON_MAX_SUPPRESSION_V5", non_max_suppression<true>},
      {"TFLite_Detection_PostProcess", detection_post_process},
  };
}

}  // namespace dunnock::tflite
