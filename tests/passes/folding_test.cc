// The rewrites that remove nodes, and their near misses. optimized_ops() also checks the results.
#include <cmath>

#include "ops/activation.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/resize.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "support/sample.h"

namespace dunnock {
namespace {

class Folding : public testing::Test {
 protected:
  Names ops_of(Value y) {
    s.output(y);
    return s.optimized_ops();
  }
  Value convolved(Value image) { return conv(image, s.weights({4, 3, 3, 4}), s.constant({4})); }
  Value padded(double fill, const Dims& amount = {0, 1, 2, 0}, PadMode mode = PadMode::constant) {
    return pad(x, amount, amount, mode, scalar_like(x, fill));
  }

  Sample s;
  Value x = s.input({1, 6, 6, 4});
};

// The elements of the inputs of all convolutions, once the sample is optimised and checked.
int64_t convolved_elements(Sample& s, Value y) {
  s.output(y);
  s.optimized_ops();
  optimize(s.graph);
  int64_t total = 0;
  for (const Node* node : s.graph.topological_order()) total += node->as<Conv>() ? node->input(0).elements() : 0;
  return total;
}

Value mixed(Sample& s, Value image) {
  return conv(image, s.weights({16, 1, 1, image.dim(-1)}), s.constant({16}));
}

Value enlarged(Value image, float gain = 1) {
  Taps taps = filter_taps(3, 6, [](int64_t i) { return static_cast<double>(i) * 0.4; });
  for (float& weight : taps.weights) weight *= gain;
  return resize(image, {{1, taps}, {2, taps}});
}

TEST_F(Folding, APointwiseLayerRunsBeforeItsImageIsEnlarged) {
  EXPECT_EQ(convolved_elements(s, mixed(s, enlarged(s.input({1, 3, 3, 32})))), 9 * 32);
}

TEST_F(Folding, ItDoesSoForPartsOfItsChannels) {
  const Value joined = concat({x, enlarged(s.input({1, 3, 3, 32})), tanh(x), enlarged(s.input({1, 3, 3, 40}))}, 3);
  EXPECT_EQ(convolved_elements(s, mixed(s, joined)), 36 * 8 + 9 * 72);
}

TEST_F(Folding, ItStaysAfterAResizeThatWouldScaleItsBias) {
  EXPECT_EQ(convolved_elements(s, mixed(s, enlarged(s.input({1, 3, 3, 32}), 2))), 36 * 32);
}

TEST_F(Folding, ItRunsAfterAnAverageUnlessThatCountsPadding) {
  s.output(pool(PoolKind::padded_average, mixed(s, x), {{3, 3}, {2, 2}, {}, {1, 1}, {1, 1}}));
  s.output(max_pool(mixed(s, x), {{2, 2}, {2, 2}}));
  EXPECT_EQ(convolved_elements(s, average_pool(mixed(s, x), {{2, 2}, {2, 2}})), (36 + 36 + 9) * 4);
}

TEST_F(Folding, AScaleAfterAConcatenationGoesIntoItsLayers) {
  const Value joined = concat({convolved(x), convolved(x)}, 3);
  EXPECT_EQ(ops_of(relu(joined * s.constant({8}) + s.constant({8}))),
            (Names{"clamp", "clamp", "concat", "conv", "conv"}));
}

TEST_F(Folding, ConstantsDuplicatesAndDeadNodesGo) {
  tanh(x);
  const Value shift = exp(s.constant({6, 6, 4})) * 2;
  EXPECT_EQ(ops_of(exp(x) * exp(x) + shift), (Names{"add", "exp", "mul"}));
}

TEST_F(Folding, NodesThatDifferInAnAttributeOrAConstantStay) {
  EXPECT_EQ(ops_of(softmax(x, 1) * softmax(x, 2) + (x + 1) * (x + 2)),
            (Names{"add", "add", "add", "mul", "mul", "softmax", "softmax"}));
}

TEST_F(Folding, ALookupInALargeTableIsLeftToTheRunUnlessItGivesWeights) {
  const auto rows = [&] { return gather(s.constant({5000, 4}), iota(s.graph, 36) * 3, 0); };
  s.output(dense(x, rows()));
  EXPECT_EQ(ops_of(x + reshape(rows(), x.shape())), (Names{"add", "gather", "matmul", "reshape"}));
}

TEST_F(Folding, NeutralNumbersGoButNotOnTheWrongSide) {
  EXPECT_EQ(ops_of(1 / (0 - ((x * 1 + 0) / 1 - 0))), (Names{"div", "sub"}));
}

TEST_F(Folding, ANeutralConstantThatEnlargesTheShapeStays) {
  EXPECT_EQ(ops_of(x * full(s.graph, DType::f32, {2, 1, 1, 1}, 1)), Names{"mul"});
}

TEST_F(Folding, MultiplyingByZeroStaysForTheSakeOfNan) {
  EXPECT_EQ(ops_of(log(x) * 0), (Names{"log", "mul"}));
}

TEST_F(Folding, BoundsMergeEvenIfTheyDoNotOverlap) {
  EXPECT_EQ(ops_of(clamp(minimum(maximum(x, scalar_like(x, -0.5)), scalar_like(x, 0)), 0.2, 0.7)), Names{"clamp"});
}

TEST_F(Folding, AnEmptyIntervalIsNotMerged) {
  EXPECT_EQ(ops_of(clamp(clamp(x, 0.5, -0.5), -1, 0)), (Names{"clamp", "clamp"}));
}

TEST_F(Folding, PowersBecomeProducts) {
  EXPECT_EQ(ops_of(pow(x, scalar_like(x, 2)) + pow(scalar_like(x, 2), x)), (Names{"add", "mul", "pow"}));
}

TEST_F(Folding, BroadcastsIntoElementwiseOpsGo) {
  EXPECT_EQ(ops_of(x + broadcast(s.input({1, 1, 1, 4}), x.shape())), Names{"add"});
}

TEST_F(Folding, OnlyEvenlySpacedGathersBecomeSlices) {
  s.output(gather(x, index_vector(s.graph, Dims{-1, 3, 1}), 1));
  EXPECT_EQ(ops_of(gather(x, index_vector(s.graph, Dims{0, 1, 3}), 1)), (Names{"gather", "slice"}));
}

TEST_F(Folding, BatchNormFoldsIntoEachKindOfWeights) {
  const auto norm = [&](Value y) {
    return (y - s.constant({4})) / (s.constant({4}) + 2) * s.constant({4}) + s.constant({4});
  };
  s.output(norm(matmul(x, s.weights({4, 4}))));
  s.output(norm(dense(x, s.weights({4, 4}))));
  EXPECT_EQ(ops_of(norm(convolved(x))), (Names{"conv", "matmul", "matmul"}));
}

TEST_F(Folding, AScaleAlongAnotherAxisStays) {
  EXPECT_EQ(ops_of(convolved(x) * s.constant({4, 1})), (Names{"conv", "mul"}));
}

TEST_F(Folding, AScaleStaysIfTheProductHasAnotherReader) {
  const Value y = convolved(x);
  s.output(y);
  EXPECT_EQ(ops_of(y * s.constant({4})), (Names{"conv", "mul"}));
}

TEST_F(Folding, AScaleThatIsInfiniteOrADividendOrAnInputStays) {
  s.output(convolved(x) / 0.0);
  s.output(convolved(x) * s.input({4}));
  EXPECT_EQ(ops_of(s.constant({4}) - convolved(x)), (Names{"conv", "conv", "conv", "div", "mul", "reshape", "sub"}));
}

TEST_F(Folding, ZeroPaddingFoldsIntoConvolutionsAndAverages) {
  s.output(average_pool(padded(0), {{3, 3}}));
  s.output(max_pool(padded(-INFINITY), {{3, 3}}));
  EXPECT_EQ(ops_of(convolved(padded(0))), (Names{"conv", "max_pool", "padded_average_pool"}));
}

TEST_F(Folding, OtherPaddingStays) {
  s.output(convolved(padded(1)));
  s.output(convolved(padded(0, {0, 1, 1, 0}, PadMode::reflect)));
  s.output(convolved(padded(0, {1, 1, 1, 0})));
  s.output(max_pool(padded(0), {{2, 2}}));
  const Names ops = ops_of(average_pool(padded(0, {0, 2, 2, 0}), {.size = {3, 3}, .pad_before = {1, 1}}));
  EXPECT_EQ(std::ranges::count(ops, "pad"), 5);
}

TEST_F(Folding, APoolOverTheWholeImageIsAReductionUnlessItIsPadded) {
  s.output(average_pool(x, {{6, 6}}));
  EXPECT_EQ(ops_of(max_pool(x, {.size = {6, 6}, .pad_after = {1, 0}})), (Names{"max_pool", "max_pool", "reduce_mean"}));
}

}  // namespace
}  // namespace dunnock
