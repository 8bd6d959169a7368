#include "media/image.h"

#include "core/check.h"
#include "dunnock/builder.h"
#include "dunnock/session.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/resize.h"

namespace dunnock::media {
namespace {

// The shape that is wanted, as [height, width, channels], and how it is laid out.
struct Frame {
  Shape shape;
  bool channels_first;
};

Frame frame_for(const TensorInfo& wanted, Layout layout) {
  Shape shape = wanted.has_shape ? wanted.shape : Shape::filled(4, -1);
  require(shape.size() != 2 || shape[0] > 1 || shape[1] < 0,
          "input '{}' is {}, a row for each sample, which does not take a picture; give it as .npy", wanted.name,
          wanted);
  if (shape.size() == 2) return {shape + Dims{1}, false};
  require(shape.size() == 3 || (shape.size() == 4 && shape[0] <= 1),
          "input '{}' is {}, which does not take one picture", wanted.name, wanted);
  shape = shape.range(shape.size() - 3, shape.size());
  const auto is_colour = [](int64_t size) { return size == 1 || size == 3; };
  require(layout != Layout::automatic || is_colour(shape[0]) != is_colour(shape[2]),
          "cannot tell which axis of input '{}', {}, holds 1 or 3 channels; give the layout", wanted.name, wanted);
  const bool first = layout == Layout::automatic ? is_colour(shape[0]) : layout == Layout::nchw;
  if (first) shape = {shape[1], shape[2], shape[0]};
  if (shape[2] < 0) shape[2] = 3;
  require(is_colour(shape[2]), "input '{}' takes {} channels, and a picture has 1 or 3", wanted.name, shape[2]);
  return {shape, first};
}

// Bilinear, and smoothed when it shrinks, as Pillow and torchvision do it.
Value fit_to(Value x, const Shape& shape, Fit fit) {
  const auto ratio = [&](int axis) { return static_cast<double>(x.dim(axis)) / static_cast<double>(shape[axis]); };
  std::vector<std::pair<int, Taps>> axes;
  for (const int axis : {0, 1}) {
    const double step = fit == Fit::crop ? std::min(ratio(0), ratio(1)) : ratio(axis);
    const double margin = (ratio(axis) - step) * static_cast<double>(shape[axis]) / 2;
    const auto centre = [&](int64_t i) { return margin + (static_cast<double>(i) + 0.5) * step - 0.5; };
    axes.emplace_back(
        axis, filter_taps(x.dim(axis), shape[axis], centre, {.stretch = std::max(step, 1.0), .exclude_outside = true}));
  }
  return resize(x, axes);
}

Value per_channel(Builder& builder, const std::vector<double>& numbers, int64_t channels, const char* name) {
  require(numbers.size() == 1 || std::ssize(numbers) == channels, "the {} has {} entries, for {} channel(s)", name,
          numbers.size(), channels);
  return cast(builder.constant(Tensor::from({std::ssize(numbers)}, numbers)), DType::f32);
}

}  // namespace

Prepared prepare_image(const Tensor& picture, const TensorInfo& wanted, const ImageOptions& options) {
  Frame frame = frame_for(wanted, options.layout);
  const Shape& own = picture.shape();
  for (const int axis : {0, 1}) frame.shape[axis] = frame.shape[axis] < 0 ? own[axis] : frame.shape[axis];
  const int64_t channels = frame.shape[2];
  std::vector<std::string> applied = {text("{}x{}", own[1], own[0])};

  Builder builder;
  Value x = cast(builder.input("picture", own, DType::u8), DType::f32);
  if (frame.shape.range(0, 2) != own.range(0, 2)) {
    require(options.fit != Fit::none, "the picture is {}x{}, but input '{}' is {}", own[1], own[0], wanted.name,
            wanted);
    x = fit_to(x, frame.shape, options.fit);
    applied[0] += text(" {} to {}x{}", options.fit == Fit::crop ? "resized and cropped" : "stretched", frame.shape[1],
                       frame.shape[0]);
  }
  if (channels == 1)
    x = matmul(x, builder.constant(Tensor::from<float>({3, 1}, {0.299f, 0.587f, 0.114f})));  // ITU-R BT.601.
  if (options.bgr) x = reverse(x, 2);
  applied.emplace_back(channels == 1 ? "grey" : options.bgr ? "BGR" : "RGB");

  const std::vector<double> mean =
      options.mean.empty() ? std::vector{wanted.dtype == DType::i8 ? 128.0 : 0} : options.mean;
  const std::vector<double> scale =
      options.scale.empty() ? std::vector{is_float(wanted.dtype) ? 1 / 255.0 : 1} : options.scale;
  x = (x - per_channel(builder, mean, channels, "mean")) * per_channel(builder, scale, channels, "scale");
  const auto show = [](double number) { return text("{:.5g}", number); };
  applied.push_back(text("(pixel - {}) * {}", join(mean, ",", show), join(scale, ",", show)));
  if (!is_float(wanted.dtype)) x = unary(UnaryKind::round, x);
  if (size_of(wanted.dtype) == 1) x = wanted.dtype == DType::i8 ? clamp(x, -128, 127) : clamp(x, 0, 255);

  if (frame.channels_first) x = move_axis(x, 2, 0);
  applied.emplace_back(frame.channels_first ? "channels first" : "channels last");
  if (!wanted.has_shape || wanted.shape.size() == 4) x = unsqueeze(x, 0);
  builder.output("input", cast(wanted.has_shape && wanted.shape.size() == 2 ? squeeze(x, 2) : x, wanted.dtype));
  return {Session(builder.model(), {.threads = 1}).run({picture})[0], join(applied), true};
}

}  // namespace dunnock::media
