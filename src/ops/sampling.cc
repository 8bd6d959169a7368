#include "ops/sampling.h"

#include <utility>

#include "core/check.h"
#include "ops/constants.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// Each corner is a gather, and cubic sampling has four along each axis.
constexpr int kMaxSpatialAxes = 4;

struct Tap {
  Value pixel;
  Value weight;
};

Value reflected(Value x, double last, bool at_centres) {
  const double low = at_centres ? 0 : -0.5;
  const double span = last - 2 * low;
  if (span == 0) return x * 0;
  return (low + span) - abs(binary(BinaryKind::floor_mod, x - low, scalar_like(x, 2 * span)) - span);
}

// Keys' kernel with a = -0.75, at a distance within 1 or between 1 and 2.
Value cubic_weight(Value d, bool is_near) {
  constexpr double kA = -0.75;
  return is_near ? (d * (kA + 2) - (kA + 3)) * d * d + 1 : ((d * kA - 5 * kA) * d + 8 * kA) * d - 4 * kA;
}

// The pixels are always inside the image. Those that stand for zeros get a weight of 0.
std::vector<Tap> taps_along(Value x, int64_t length, const ImageSampling& sampling) {
  const auto last = static_cast<double>(length - 1);
  std::vector<Tap> taps;
  const Value whole = floor(x);
  const Value t = x - whole;
  switch (sampling.interpolation) {
    case Interpolation::nearest: {
      const Value inside =
          sampling.outside == Outside::reflection ? reflected(x, last, sampling.reflects_at_centres) : x;
      taps = {{unary(UnaryKind::round, inside), scalar_like(x, 1)}};
      break;
    }
    case Interpolation::linear: taps = {{whole, 1 - t}, {whole + 1, t}}; break;
    case Interpolation::cubic:
      taps = {{whole - 1, cubic_weight(t + 1, false)},
              {whole, cubic_weight(t, true)},
              {whole + 1, cubic_weight(1 - t, true)},
              {whole + 2, cubic_weight(2 - t, false)}};
  }
  for (Tap& tap : taps) {
    if (sampling.outside == Outside::reflection) tap.pixel = reflected(tap.pixel, last, sampling.reflects_at_centres);
    const Value inside = clamp(tap.pixel, 0, last);
    if (sampling.outside == Outside::zeros)
      tap.weight = select(equal(inside, tap.pixel), tap.weight, scalar_like(x, 0));
    tap.pixel = cast(inside, DType::i64);
  }
  return taps;
}

}  // namespace

Value sample_image(Value image, const Values& coordinates, const ImageSampling& sampling) {
  const int spatial = image.rank() - 2;
  require(spatial > 0 && spatial <= kMaxSpatialAxes && std::ssize(coordinates) == spatial &&
              coordinates[0].dim(0) == image.dim(0),
          "the sampling positions do not fit an image of shape {}", image.shape());
  // Each corner is a row of the image's pixels, and a weight.
  std::vector<Tap> corners = {
      {iota(image.graph(), image.dim(0), 0, coordinates[0].rank()), scalar_like(coordinates[0], 1)}};
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t length = image.dim(axis + 1);
    const std::vector<Tap> taps = taps_along(coordinates[axis], length, sampling);
    for (const Tap& corner : std::exchange(corners, {})) {
      for (const Tap& tap : taps)
        corners.push_back({corner.pixel * static_cast<double>(length) + tap.pixel, corner.weight * tap.weight});
    }
  }
  const Value pixels = reshape(image, {image.shape().product(0, spatial + 1), image.dim(-1)});
  Value total;
  for (const Tap& corner : corners) {
    const Value term = cast(gather(pixels, corner.pixel, 0), corner.weight.dtype()) * unsqueeze(corner.weight, -1);
    total = total ? total + term : term;
  }
  return cast(total, image.dtype());
}

}  // namespace dunnock
