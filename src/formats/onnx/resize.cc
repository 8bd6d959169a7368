// Resize and Upsample.
#include "ops/resize.h"

#include <cmath>

#include "core/axes.h"
#include "core/element.h"
#include "formats/onnx/operator.h"
#include "ops/normalize.h"

namespace dunnock::onnx {
namespace {

// What is asked of one axis.
struct Stretch {
  int axis;
  int64_t inputs;
  int64_t outputs;
  double scale;
  double roi_start = 0;
  double roi_end = 1;
};

enum Mapping : uint8_t { half_pixel, symmetric, pytorch_half_pixel, align_corners, asymmetric, crop, tf_half_pixel };

// Before opset 11 the operator has no attribute for the mapping or the rounding.
bool is_early(const Call& n) {
  return n.opset() < 11;
}

Mapping mapping_of(const Call& n) {
  if (is_early(n)) return asymmetric;
  return Mapping(n.choice("coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                           "tf_crop_and_resize", "tf_half_pixel_for_nn"}));
}

double coordinate(Mapping mapping, const Stretch& s, int64_t output) {
  const auto x = static_cast<double>(output);
  const auto inputs = static_cast<double>(s.inputs);
  const auto outputs = static_cast<double>(s.outputs);
  const double centred = (x + 0.5) / s.scale - 0.5;
  const double fraction = s.outputs > 1 ? x / (outputs - 1) : 0.5;
  switch (mapping) {
    case half_pixel: return centred;
    case symmetric: return centred + (inputs - outputs / s.scale) / 2;
    case pytorch_half_pixel: return s.outputs > 1 ? centred : 0;
    case align_corners: return s.outputs > 1 ? x * (inputs - 1) / (outputs - 1) : 0;
    case asymmetric: return x / s.scale;
    case crop: return (s.roi_start + fraction * (s.roi_end - s.roi_start)) * (inputs - 1);
    case tf_half_pixel: break;
  }
  return (x + 0.5) / s.scale;
}

std::vector<double> numbers_of(const Call& n, size_t input) {
  return n.optional(input) && n.input(input).elements() > 0 ? n.lowering().known_numbers(n.input(input))
                                                            : std::vector<double>();
}

std::vector<Stretch> stretches(const Call& n) {
  const Value x = n.input(0);
  const Dims axes = n.has("axes") ? n.dims("axes") : Dims::iota(x.rank());
  const std::vector<double> sizes = numbers_of(n, 3);
  std::vector<double> scales = numbers_of(n, is_early(n) ? 1 : 2);
  if (n.has("scales")) scales.assign(n.find("scales")->floats.begin(), n.find("scales")->floats.end());
  const std::vector<double> roi = mapping_of(n) == crop ? numbers_of(n, 1) : std::vector<double>();
  const size_t count = axes.size();
  require((sizes.empty() ? scales : sizes).size() == count && (roi.empty() || roi.size() == 2 * count),
          "scales, sizes or roi do not fit {} axes", count);

  const int policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty()) {
    scales.clear();
    for (int i = 0; i < axes.size(); ++i)
      scales.push_back(x.dim(axes[i]) > 0 ? sizes[i] / static_cast<double>(x.dim(axes[i])) : 1);
    if (policy != 0) scales.assign(count, policy == 1 ? std::ranges::min(scales) : std::ranges::max(scales));
  }
  std::vector<Stretch> result;
  for (int i = 0; i < axes.size(); ++i) {
    require(scales[i] > 0 && std::isfinite(scales[i]), "cannot resize by a factor of {}", scales[i]);
    const int64_t inputs = x.dim(axes[i]);
    // Scales are stored in fp32, and exporters expect the product to be rounded to it before it is cut.
    const double exact = scales[i] * static_cast<double>(inputs);
    const double outputs = sizes.empty() ? std::floor(static_cast<float>(exact)) : std::floor(exact + 0.5);
    result.push_back({normalize_axis(axes[i], x.rank()), inputs, convert<int64_t>(outputs), scales[i]});
    if (!roi.empty()) std::tie(result.back().roi_start, result.back().roi_end) = std::pair(roi[i], roi[i + count]);
  }
  return result;
}

Taps taps_for(const Call& n, const Stretch& s) {
  const Mapping mapping = mapping_of(n);
  const int mode = n.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  if (mode != 0) {
    const Filter filter = {mode == 3, n.real("cubic_coeff_a", -0.75f),
                           n.flag("antialias") ? std::max(1 / s.scale, 1.0) : 1, n.flag("exclude_outside")};
    return filter_taps(s.inputs, s.outputs, [&](int64_t i) { return coordinate(mapping, s, i); }, filter);
  }
  const int early_rounding = s.scale < 1 ? 3 : 2;
  const int rounding = is_early(n)
                           ? early_rounding
                           : n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  return nearest_taps(s.inputs, s.outputs, [&](int64_t i) {
    // Rounding to fp32 puts a coordinate that should be a whole or a half exactly there.
    const double at = static_cast<float>(coordinate(mapping, s, i));
    const double choices[] = {std::ceil(at - 0.5), std::floor(at + 0.5), std::floor(at), std::ceil(at)};
    return choices[rounding];
  });
}

// Cropping may reach outside the input, where the result is a constant.
Value extrapolate(const Call& n, Value y, const Stretch& s) {
  std::vector<uint8_t> inside;
  for (int64_t i = 0; i < s.outputs; ++i) {
    const double at = coordinate(crop, s, i);
    inside.push_back(at >= 0 && at <= static_cast<double>(s.inputs - 1) ? 1 : 0);
  }
  const Value mask = cast(n.graph().add_constant(Tensor::from({s.outputs}, inside)), DType::boolean);
  return select(along_axis(mask, s.axis, y.rank()), y, scalar_like(y, n.real("extrapolation_value", 0)));
}

Value resize_axes(const Call& n) {
  const std::vector<Stretch> all = stretches(n);
  std::vector<std::pair<int, Taps>> axes;
  for (const Stretch& s : all) {
    if (s.scale != 1 || mapping_of(n) == crop) axes.emplace_back(s.axis, taps_for(n, s));
  }
  Value y = resize(n.input(0), axes);
  if (mapping_of(n) != crop) return y;
  for (const Stretch& s : all) y = extrapolate(n, y, s);
  return y;
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", resize_axes,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
       "keep_aspect_ratio_policy mode nearest_mode"},
      {"Upsample", resize_axes, "mode scales"},
  };
}

}  // namespace dunnock::onnx
