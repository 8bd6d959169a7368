// Activation functions that are composites.
#pragma once

#include "ops/elementwise.h"

namespace dunnock {

enum class ActivationKind : uint8_t { clamp, hard_sigmoid, hard_swish, silu, gelu, gelu_tanh };

struct ActivationAttributes {
  ActivationKind kind;
  // clamp: the low and high bounds. hard_sigmoid and hard_swish: the slope and the offset.
  double a = 0;
  double b = 0;

  void fields(auto field) const {
    if (kind > ActivationKind::hard_swish) return;
    field("a", a);
    field("b", b);
  }
};

struct Activation final : OpWith<ActivationAttributes, Elementwise> {
  using OpWith::OpWith;
  std::string_view name() const override;
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// Inputs: x and the slope of its negative part.
struct PRelu final : Elementwise {
  std::string_view name() const override { return "prelu"; }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// The constants of GELU's tanh form: tanh(kGeluLinear * x + kGeluCubic * x^3).
constexpr double kGeluLinear = 0.7978845608028654;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

// alpha * (exp(rate * x) - 1) below 0.
Value elu(Value x, double alpha, double rate = 1);
Value softsign(Value x);
Value thresholded_relu(Value x, double threshold);
Value softplus(Value x);

}  // namespace dunnock
