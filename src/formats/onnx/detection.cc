// Operators on boxes and sampling grids.
#include "ops/detection.h"

#include <cmath>

#include "core/axes.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/sampling.h"

namespace dunnock::onnx {
namespace {

Value non_max_suppression(const Call& n) {
  Value boxes = n.input(0);
  if (n.flag("center_point_box")) {
    const Values halves = split_evenly(boxes, -1, 2);
    boxes = concat({halves[0] - halves[1] / 2, halves[0] + halves[1] / 2}, -1);
  }
  const auto setting = [&](size_t input, double fallback) {
    return n.optional(input) ? n.input(input) : scalar_like(boxes, fallback);
  };
  const int64_t limit = n.optional(2) ? n.lowering().known_integer(n.input(2)) : 0;
  const Value kept = suppress(boxes, n.input(1), limit, setting(3, 0), setting(4, -INFINITY))[0];
  const Value places = nonzero_indices(n.lowering(), less_equal(scalar_like(kept, 0), kept));
  return concat({slice(places, 1, 0, 2), unsqueeze(gather_nd(kept, places), 1)}, 1);
}

// Before opset 16 regions were not shifted by half a pixel, and were at least one pixel wide.
Value roi_align(const Call& n) {
  const bool is_centred =
      n.opset() >= 16 && n.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const Values corners = split_evenly(n.input(1) * n.real("spatial_scale", 1), -1, 2);
  const Value sizes = corners[1] - corners[0];
  const Value regions =
      is_centred ? concat({corners[0] - 0.5, sizes}, -1) : concat({corners[0], clamp(sizes, 1, INFINITY)}, -1);
  const RoiAlignAttributes attributes = {n.integer("output_height", 1), n.integer("output_width", 1),
                                         n.integer("sampling_ratio", 0), n.choice("mode", {"avg", "max"}) == 1};
  return to_channels_first(
      apply<RoiAlign>(attributes, {to_channels_last(n.input(0)), regions, as_indices(n.input(2))}));
}

// A grid runs from -1 to 1, and lists the last spatial axis first.
Value grid_sample(const Call& n) {
  constexpr Interpolation kModes[] = {Interpolation::linear, Interpolation::linear, Interpolation::nearest,
                                      Interpolation::cubic, Interpolation::cubic};
  const Value image = to_channels_last(n.input(0));
  const Value grid = n.input(1);
  const bool aligns_corners = n.flag("align_corners");
  require(grid.rank() == image.rank() && grid.dim(-1) == image.rank() - 2, "a grid {} does not fit an image {}",
          grid.shape(), n.input(0).shape());
  Values coordinates;
  for (int axis = 1; axis < image.rank() - 1; ++axis) {
    const auto length = static_cast<double>(image.dim(axis));
    const Value shifted = take(grid, -1, -axis) + 1;
    coordinates.push_back(aligns_corners ? shifted * ((length - 1) / 2) : shifted * (length / 2) - 0.5);
  }
  const ImageSampling sampling = {kModes[n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
                                  static_cast<Outside>(n.choice("padding_mode", {"zeros", "border", "reflection"})),
                                  aligns_corners};
  return to_channels_first(sample_image(image, coordinates, sampling));
}

Value affine_grid(const Call& n) {
  const Value theta = n.input(0);
  const Dims size = n.lowering().known_dims(n.input(1));
  const Dims spatial = size.range(2, size.size());
  const int64_t entries = spatial.size() + 1;
  const bool aligns_corners = n.flag("align_corners");
  const auto homogeneous = [=](int64_t i) {
    const int64_t axis = entries - 2 - i % entries;
    if (axis < 0) return 1.0;
    const auto length = static_cast<double>(spatial[axis]);
    const auto at = static_cast<double>(index_at(i / entries, spatial)[axis]);
    return aligns_corners ? 2 * at / std::max(length - 1, 1.0) - 1 : (2 * at + 1) / length - 1;
  };
  const Value points = tabulate(n.graph(), {theta.dtype(), {spatial.product(), entries}},
                                Digest{}.then("grid", spatial, aligns_corners), homogeneous);
  return reshape(matmul(points, transpose(theta, {0, 2, 1})), Dims{theta.dim(0)} + spatial + Dims{spatial.size()});
}

}  // namespace

Operators detection_operators() {
  return {
      {"AffineGrid", affine_grid, "align_corners"},
      {"GridSample", grid_sample, "align_corners mode padding_mode"},
      {"NonMaxSuppression", non_max_suppression, "center_point_box"},
      {"RoiAlign", roi_align,
       "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
  };
}

}  // namespace dunnock::onnx
