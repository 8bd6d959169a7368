// The ops that stand only in backward passes. `dy` is the gradient of the forward op's result.
#pragma once

#include "core/integer.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/detection.h"
#include "ops/normalize.h"
#include "ops/window.h"

namespace dunnock {

// Inputs: dy, and the activation's input. A clamp takes its result instead, so that its input need not be kept.
struct ActivationGradient final : OpWith<ActivationAttributes, ElementwiseComposite> {
  using OpWith::OpWith;
  std::string_view name() const override { return "activation_gradient"; }
  Digest identity() const override { return OpWith::identity().then(kind); }
  Values decompose(Inputs inputs) const override;
};

// A bit for each element of a clamp's result, from the lowest bit of a byte on. It is set where the gradient passes.
struct ClampMask final : OpWith<ActivationAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "clamp_mask"; }
  Types infer(Inputs inputs) const override { return {{DType::u8, {ceil_div(inputs[0].elements(), 8)}}}; }
};

// Inputs: dy and a ClampMask. Gives 0 where the bit is clear.
struct Masked final : Op {
  std::string_view name() const override { return "masked"; }
  Types infer(Inputs inputs) const override { return {inputs[0].type()}; }
};

// Inputs: a convolution's image, and dy. Gives the gradients of the weights, as [size..., channels / groups, outputs],
// and of the bias. With a window of no axes, the inputs are matrices and this is x' dy.
struct WeightGradient final : OpWith<ConvAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "weight_gradient"; }
  Types infer(Inputs inputs) const override;
};

// Inputs: x and dy. The first largest entry of each window gets its gradient.
struct MaxPoolGradient final : OpWith<PoolAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "max_pool_gradient"; }
  Types infer(Inputs inputs) const override { return {inputs[1].type().with_shape(inputs[0].shape())}; }
};

// Inputs: those of RoiAlign, and dy. Gives the image's gradient.
struct RoiAlignGradient final : OpWith<RoiAlignAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "roi_align_gradient"; }
  Types infer(Inputs inputs) const override { return {inputs[0].type()}; }
};

// Inputs: dy, x and a centre for each channel. Gives the sums of dy and of dy * (x - centre) over all other axes.
struct CenteredSums final : Op {
  std::string_view name() const override { return "centered_sums"; }
  Types infer(Inputs inputs) const override { return {inputs[2].type(), inputs[2].type()}; }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// Inputs: dy, x and optionally the scale. Gives the gradient of x.
struct NormalizeGradient final : OpWith<NormalizeAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "norm_gradient"; }
  Digest identity() const override { return OpWith::identity().then(centered); }
  Types infer(Inputs inputs) const override { return {inputs[0].type()}; }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// Inputs: dy, and those of Attention. Gives the gradients of q, k and v. The weights are computed again.
struct AttentionGradient final : OpWith<AttentionAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "attention_gradient"; }
  Types infer(Inputs inputs) const override { return {inputs[1].type(), inputs[2].type(), inputs[3].type()}; }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// x' y for x[..., m] and y[..., n], summed over all leading axes.
Value outer_product_sum(Value x, Value y);
// The gradient of a softmax's input, from its result.
Value softmax_gradient(Value dy, Value y, int64_t axis);

}  // namespace dunnock
