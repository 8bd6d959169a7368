// Primitives of object detectors.
#pragma once

#include "graph/graph.h"

namespace dunnock {

struct SuppressAttributes {
  int64_t limit;  // The most boxes to keep for each class.
  void fields(auto field) const { field("limit", limit); }
};

// Non-maximum suppression. Inputs: boxes[batch, boxes, 4] as two opposite corners, scores[batch, classes, boxes], and
// [overlap threshold, score threshold, sigma], all float32. A box must score above the threshold, and goes if its
// overlap with a kept one is above the other. With a sigma above 0, overlaps lower scores instead.
// Results: the kept boxes as int64[batch, classes, limit], best first and filled up with -1; their scores, filled up
// with 0; and two work areas.
struct Suppress final : OpWith<SuppressAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "suppress"; }
  Types infer(Inputs inputs) const override;
};

// The first two results of Suppress. `limit` is cut to the number of boxes.
Values suppress(Value boxes, Value scores, int64_t limit, Value overlap, Value score, Value sigma = {});

struct RoiAlignAttributes {
  int64_t height;
  int64_t width;
  int64_t samples;  // Along each side of a bin. With 0, one for each pixel that the bin spans.
  bool takes_max;

  void fields(auto field) const {
    field("height", height);
    field("width", width);
    field("samples", samples);
    field("takes_max", takes_max);
  }
};

// Inputs: a channels-last image, regions[count, 4] as x, y, width and height in pixels, and the sample of each.
struct RoiAlign final : OpWith<RoiAlignAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "roi_align"; }
  Types infer(Inputs inputs) const override;
};

}  // namespace dunnock
