// Each recognised formula, and its near misses. optimized_ops() also checks the results.
#include <cmath>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "support/sample.h"

namespace dunnock {
namespace {

using Formula = std::function<Value(Sample&, Value)>;

// Also runs the formula on NaN, infinities and empty input, in fp64, and with each inner value as an extra output.
bool becomes(const std::string& op, const Shape& shape, const Formula& formula) {
  Sample plain;
  plain.output(formula(plain, plain.input(shape, 4)));
  for (const int variant : {0, 1, 2}) {
    Sample s;
    const Tensor x = s.tensor(variant == 1 ? shape.with(0, 0) : shape, 4);
    if (variant == 0) std::ranges::copy(std::array{NAN, INFINITY}, x.values<float>().begin());
    s.output(formula(s, cast(s.input(x), variant == 2 ? DType::f64 : DType::f32)));
    s.optimized_ops();
  }
  for (int inner = 0; inner < plain.graph.id_limit(); ++inner) {
    Sample s;
    s.output(formula(s, s.input(shape, 4)));
    const Node& node = *s.graph.topological_order()[inner];
    if (node.is_operation()) s.output(node.output());
    s.optimized_ops();
  }
  return std::ranges::count(plain.optimized_ops(), op) == 1;
}

bool becomes(const std::string& op, const std::function<Value(Value)>& formula) {
  return becomes(op, {3, 4, 4}, [&](Sample&, Value x) { return formula(x); });
}

Value like(Sample& s, Value x, const Shape& shape) {
  return cast(s.constant(shape), x.dtype());
}

TEST(Activations, Silu) {
  EXPECT_TRUE(becomes("silu", [](Value x) { return sigmoid(x) * x; }));
  EXPECT_FALSE(becomes("silu", [](Value x) { return sigmoid(x * 1.702) * x; }));
  EXPECT_FALSE(becomes("silu", [](Value x) { return sigmoid(x) * abs(x); }));
}

TEST(Activations, HardSwish) {
  EXPECT_TRUE(becomes("hard_swish", [](Value x) { return x * clamp(x + 3, 0, 6) / 6; }));
  EXPECT_TRUE(becomes("hard_swish", [](Value x) { return x * (clamp(x + 3, 0, 6) * (1 / 6.0)); }));
  EXPECT_TRUE(becomes("hard_swish", [](Value x) { return x * hard_sigmoid(x, 0.2, 0.5); }));
  EXPECT_FALSE(becomes("hard_swish", [](Value x) { return x * clamp(x + 3, 0, 6) / 5; }));
  EXPECT_FALSE(becomes("hard_swish", [](Value x) { return x * clamp(x + 3, 1, 6) / 6; }));
  EXPECT_FALSE(becomes("hard_swish", [](Value x) { return x * clamp(x * x + 3, 0, 6) / 6; }));
  EXPECT_FALSE(becomes("hard_swish", [](Value x) { return x * relu(x + 3) / 6; }));
}

TEST(Activations, Gelu) {
  EXPECT_TRUE(becomes("gelu", [](Value x) { return x * (erf(x / 1.4142135) + 1) * 0.5; }));
  EXPECT_TRUE(becomes("gelu", [](Value x) { return (x * 0.5) * (erf(x * 0.70710678) + 1); }));
  EXPECT_FALSE(becomes("gelu", [](Value x) { return x * (erf(x / 1.41) + 1) * 0.5; }));
  EXPECT_FALSE(becomes("gelu", [](Value x) { return x * (erf(x / 1.4142135) + 2) * 0.5; }));
  const auto approximate = [](double cubic) {
    return [=](Value x) { return x * 0.5 * (tanh((x + pow(x, scalar_like(x, 3)) * cubic) * 0.7978846) + 1); };
  };
  EXPECT_TRUE(becomes("gelu_tanh", approximate(0.044715)));
  EXPECT_FALSE(becomes("gelu_tanh", approximate(0.05)));
}

TEST(Activations, LeakyRelu) {
  EXPECT_TRUE(becomes("prelu", [](Value x) { return maximum(x * 0.1, x); }));
  EXPECT_FALSE(becomes("prelu", [](Value x) { return maximum(x * 2, x); }));
  EXPECT_FALSE(becomes("prelu", [](Value x) { return maximum(x * 0.1 + 1, x); }));
}

Value spelled_norm(Value x, const Dims& mean_axes, const Dims& variance_axes, bool keep = true) {
  const Value d = x - drop_axes(reduce_mean(x, mean_axes), mean_axes, keep);
  return d / sqrt(drop_axes(reduce_mean(pow(d, scalar_like(d, 2)), variance_axes), variance_axes, keep) + 1e-5);
}

TEST(Norms, LayerNorm) {
  EXPECT_TRUE(becomes("layer_norm", [](Value x) { return spelled_norm(x, {2}, {2}); }));
  EXPECT_TRUE(becomes("layer_norm", [](Value x) { return spelled_norm(x, {1}, {1}); }));
  EXPECT_FALSE(becomes("layer_norm", [](Value x) { return spelled_norm(x, {1}, {2}); }));
  EXPECT_TRUE(becomes("layer_norm", [](Value x) { return spelled_norm(x, {1, 2}, {1, 2}); }));
  EXPECT_FALSE(becomes("layer_norm", [](Value x) { return spelled_norm(x, {0, 2}, {0, 2}); }));
}

TEST(Norms, BetweenLayersAnImageKeepsItsChannelsLast) {
  for (const int64_t groups : {0, 1, 3, 6}) {
    const auto formula = [&](Sample& s, Value x) {
      const Value y = to_channels_first(conv(x, s.weights({6, 1, 1, 2}), Value(), {}));
      const auto vector = [&](int64_t size, int rank) {
        return cast(along_axis(s.constant({size}), 1, rank), y.dtype());
      };
      const Value rows = groups > 0 ? standardize(reshape(y, {y.dim(0), groups, 6 * 42 / groups}), {2}, 0.1f) : Value();
      const Value norm = groups == 0   ? standardize(y, {2, 3}, 0.1f)
                         : groups == 1 ? reshape(rows, y.shape())
                                       : reshape(rows * vector(groups, 3) + vector(groups, 3), y.shape());
      return to_channels_last(norm * vector(6, 4) + vector(6, 4));
    };
    Sample s;
    s.output(formula(s, s.input({2, 6, 7, 2}, 4) + 3));
    const std::vector<std::string> ops = s.optimized_ops();
    EXPECT_EQ(std::ranges::count(ops, "moments"), 1) << groups;
    EXPECT_EQ(std::ranges::count(ops, "transpose"), 0) << groups;
    s.check_on_cpu(1e-5);
  }
}

TEST(Norms, AMeanThatDropsItsAxisBroadcastsTheOtherWay) {
  Sample s;
  s.output(spelled_norm(s.input({4, 4}), {1}, {1}, false));
  EXPECT_EQ(std::ranges::count(s.optimized_ops(), "layer_norm"), 0);
}

TEST(Norms, TakeOnlyVectorsAlongTheirAxis) {
  const auto ops = [](const Shape& scale) {
    Sample s;
    s.output(spelled_norm(s.input({1, 4, 4}), {2}, {2}) * s.constant(scale) + s.constant({4}));
    return s.optimized_ops();
  };
  EXPECT_EQ(ops({4}), Names{"layer_norm"});
  EXPECT_EQ(ops({4, 1}), (Names{"add", "layer_norm", "mul"}));
  EXPECT_EQ(ops({2, 1, 4}), (Names{"add", "layer_norm", "mul"}));
}

TEST(Norms, RmsNormAndSoftmax) {
  EXPECT_TRUE(becomes("rms_norm", [](Value x) { return x * (1 / sqrt(reduce_mean(x * x, {-1}) + 1e-6)); }));
  EXPECT_FALSE(becomes("rms_norm", [](Value x) { return x / sqrt(reduce_sum(x * x, {-1}) + 1e-6); }));
  const auto spelled_softmax = [](int sum_axis) {
    return [=](Value x) {
      const Value powers = exp(x - reduce_max(x, {2}));
      return powers / reduce_sum(powers, {sum_axis});
    };
  };
  EXPECT_TRUE(becomes("softmax", spelled_softmax(2)));
  EXPECT_FALSE(becomes("softmax", spelled_softmax(1)));
  const auto spelled_log_softmax = [](int sum_axis) {
    return [=](Value x) {
      const Value shifted = x - reduce_max(x, {2});
      return shifted - log(reduce_sum(exp(shifted), {sum_axis}));
    };
  };
  EXPECT_TRUE(becomes("log_softmax", spelled_log_softmax(2)));
  EXPECT_FALSE(becomes("log_softmax", spelled_log_softmax(1)));
}

Formula spelled_attention(const Shape& mask, int softmax_axis, bool zero_nan = false) {
  return [=](Sample& s, Value x) {
    const Value keys = transpose(split_heads(tanh(x), 2), {0, 1, 3, 2});
    Value scores = matmul(split_heads(x, 2) * 0.5, keys) / 3;
    if (!mask.empty()) scores = scores + like(s, x, mask);
    Value weights = softmax(scores, softmax_axis);
    if (zero_nan) weights = select(is_nan(weights), scalar_like(weights, 0), weights);
    return matmul(weights, split_heads(sigmoid(x), 2));
  };
}

TEST(Attention, IsRecognisedWithAnyMaskThatBroadcasts) {
  for (const Shape& mask : {Shape{}, Shape{5}, Shape{5, 1}, Shape{2, 5, 5}}) {
    EXPECT_TRUE(becomes("attention", {3, 5, 8}, spelled_attention(mask, -1))) << to_string(mask);
  }
  EXPECT_TRUE(becomes("attention", {3, 5, 8}, spelled_attention({5}, -1, true)));
}

TEST(Attention, NearMissesStay) {
  EXPECT_FALSE(becomes("attention", {3, 5, 8}, spelled_attention({}, 2)));
  EXPECT_FALSE(becomes("attention", {3, 5, 8}, spelled_attention({2, 1, 1, 1, 5}, -1)));
}

TEST(Attention, ReadsACacheInPlace) {
  for (const Shape& mask : {Shape{7}, Shape{2, 1, 1, 7}, Shape{3, 1, 7}}) {
    Sample s;
    const Value keys = transpose(s.input({2, 3, 7, 4}), {0, 1, 3, 2});
    const Value weights = softmax(matmul(s.input({2, 3, 1, 4}), keys) + s.input(mask));
    s.output(matmul(weights, s.input({2, 3, 7, 4})));
    const Names ops = s.optimized_ops();
    EXPECT_EQ(std::ranges::count(ops, "attention"), 1) << to_string(mask);
    EXPECT_EQ(std::ranges::count(ops, "transpose"), 0) << to_string(mask);
  }
}

TEST(Attention, LeavesNoTransposeAroundAFusedProjection) {
  Sample s;
  const Value qkv = transpose(reshape(s.input({1, 5, 24}), {1, 5, 3, 2, 4}), {2, 0, 3, 1, 4});
  const Value scores = matmul(take(qkv, 0, 0), transpose(take(qkv, 0, 1), {0, 1, 3, 2}));
  s.output(merge_heads(matmul(softmax(scores), take(qkv, 0, 2))));
  EXPECT_EQ(s.optimized_ops(), (Names{"attention", "slice", "slice", "slice"}));
}

}  // namespace
}  // namespace dunnock
