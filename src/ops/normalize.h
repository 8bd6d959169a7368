// Composites that normalise along one axis.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"
#include "ops/elementwise.h"

namespace dunnock {

struct SoftmaxAttributes {
  int axis;
  bool logarithmic;
  void fields(auto field) const { field("axis", axis); }
};

struct Softmax final : OpWith<SoftmaxAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return logarithmic ? "log_softmax" : "softmax"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

struct NormalizeAttributes {
  int axis;
  float epsilon;
  bool centered;  // Layer norm subtracts the mean, and RMS norm does not.

  void fields(auto field) const {
    field("axis", axis);
    field("epsilon", epsilon);
  }
};

// Inputs: x, and then optionally a scale and after it a bias, both vectors along the axis.
struct Normalize final : OpWith<NormalizeAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return centered ? "layer_norm" : "rms_norm"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

struct MomentsAttributes {
  bool per_sample = false;
  void fields(auto field) const { field("per_sample", per_sample); }
};

// The mean and the variance of each channel, which is the last axis, over the batch or in each sample. The axes that
// are reduced stay, with size 1.
struct Moments final : OpWith<MomentsAttributes> {
  using OpWith::OpWith;
  Dims axes(int rank) const { return Dims::iota(rank - 1).range(per_sample ? 1 : 0, rank - 1); }
  std::string_view name() const override { return "moments"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// (x - centre) * scale + shift, where the last three have the shape of x's Moments.
struct ChannelAffine final : ElementwiseComposite {
  std::string_view name() const override { return "channel_affine"; }
  Values decompose(Inputs inputs) const override { return {(inputs[0] - inputs[1]) * inputs[2] + inputs[3]}; }
  // Its gradient sums over all axes but the last.
  bool is_elementwise() const override { return false; }
};

Value channel_affine(Value x, Value centre, Value scale, Value shift);

// Gives x a mean of 0, if `centered`, and a mean square of 1 over several axes at once.
Value standardize(Value x, const Dims& axes, float epsilon, bool centered = true);
// A vector as a tensor of rank `rank` that varies along `axis`.
Value along_axis(Value vector, int axis, int rank);
// Divides each element by (bias + alpha * the sum of the squares of its neighbours along `axis`)^beta.
Value local_response_norm(Value x, int axis, int64_t before, int64_t after, double bias, double alpha, double beta);

}  // namespace dunnock
