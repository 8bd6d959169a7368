// The primitives of backward passes.
#include "ops/gradients.h"

#include <cmath>

#include "core/axes.h"
#include "eval/evaluate.h"

namespace dunnock {
namespace {

// The offset of the pixel that a tap of one output reads, or -1 if it lies in the padding.
int64_t tapped_pixel(const Window& window, const Shape& image, const Dims& output, const Dims& tap) {
  int64_t pixel = output[0];
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const int64_t at = WindowAxis(window, axis).position(output[axis + 1], tap[axis]);
    if (at < 0 || at >= image[axis + 1]) return -1;
    pixel = pixel * image[axis + 1] + at;
  }
  return pixel * image.back();
}

void eval_weight_gradient(const WeightGradient& op, Arrays in, Arrays out) {
  const int64_t filters = in[1].shape().back();
  const int64_t depth = in[0].shape().back() / op.groups;
  const Shape pixels = in[1].shape().range(0, in[1].shape().size() - 1);
  for_each_index(out[0].shape(), [&](const Dims& index, int64_t position) {
    const int64_t filter = index.back();
    const int64_t channel = filter / (filters / op.groups) * depth + index[index.size() - 2];
    double total = 0;
    for_each_index(pixels, [&](const Dims& output, int64_t number) {
      const int64_t pixel = tapped_pixel(op.window, in[0].shape(), output, index);
      if (pixel >= 0) total += in[0].get<double>(pixel + channel) * in[1].get<double>(number * filters + filter);
    });
    out[0].set(position, total);
  });
  for (int64_t filter = 0; filter < filters; ++filter) {
    double total = 0;
    for (int64_t pixel = 0; pixel < pixels.product(); ++pixel) total += in[1].get<double>(pixel * filters + filter);
    out[1].set(filter, total);
  }
}

void eval_max_pool_gradient(const MaxPoolGradient& op, Arrays in, Arrays out) {
  std::fill_n(out[0].data, out[0].type->bytes(), std::byte{});
  for_each_index(in[1].shape(), [&](const Dims& index, int64_t position) {
    int64_t best = -1;
    for_each_index(op.window.size, [&](const Dims& tap, int64_t) {
      const int64_t pixel = tapped_pixel(op.window, in[0].shape(), index, tap);
      if (pixel >= 0 && (best < 0 || in[0].get<double>(pixel + index.back()) > in[0].get<double>(best)))
        best = pixel + index.back();
    });
    if (best >= 0) out[0].set(best, out[0].get<double>(best) + in[1].get<double>(position));
  });
}

void eval_clamp_mask(const ClampMask& op, Arrays in, Arrays out) {
  std::fill_n(out[0].data, out[0].elements(), std::byte{0});
  for (int64_t i = 0, count = in[0].elements(); i < count; ++i) {
    const auto y = in[0].get<double>(i);
    if (!(y <= static_cast<float>(op.a) || static_cast<float>(op.b) <= y)) out[0].data[i / 8] |= std::byte{1} << i % 8;
  }
}

void eval_masked(const Masked&, Arrays in, Arrays out) {
  for (int64_t i = 0, count = out[0].elements(); i < count; ++i)
    out[0].set(i, (in[1].get<int64_t>(i / 8) >> i % 8 & 1) != 0 ? in[0].get<double>(i) : 0);
}

}  // namespace

EvaluatorRows gradient_evaluators() {
  return {evaluator<WeightGradient, eval_weight_gradient>(), evaluator<MaxPoolGradient, eval_max_pool_gradient>(),
          evaluator<ClampMask, eval_clamp_mask>(), evaluator<Masked, eval_masked>()};
}

}  // namespace dunnock
