// Values worked out by hand, which pin the reference evaluators that all other tests rely on.
#include <cmath>

#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/window.h"
#include "support/sample.h"

namespace dunnock {
namespace {

class Semantics : public testing::Test {
 protected:
  template <class T = float>
  Value given(const Shape& shape, const std::vector<T>& values) {
    return s.input(Tensor::from(shape, values));
  }

  void expect(Value value, const std::vector<double>& expected) {
    s.output(value);
    expect_values(s.expected().back(), expected);
    s.check_on_cpu();
  }

  Sample s;
};

TEST_F(Semantics, ZerosFromAPadTakePartInAMaxPool) {
  const Value padded = pad(given({1, 2, 1}, {-3, -4}), {0, 1, 0}, {0, 1, 0});
  expect(max_pool(padded, {{2}}), {0, -3, 0});
}

TEST_F(Semantics, NoWindowStartsInTheEndPadding) {
  expect(pool(PoolKind::max, given({1, 5, 1}, {1, 2, 3, 4, 5}), {{3}, {3}, {}, {1}, {1}}, true), {2, 5});
}

TEST_F(Semantics, AveragesCountPaddingOnlyIfAskedAndNeverOverhang) {
  const Value x = given({1, 4, 1}, {3, 6, 9, 12});
  expect(pool(PoolKind::average, x, {{3}, {2}, {}, {1}, {1}}, true), {4.5, 9, 12});
  expect(pool(PoolKind::padded_average, x, {{3}, {2}, {}, {1}, {1}}, true), {3, 9, 6});
}

TEST_F(Semantics, SamePaddingCoversDilationAndIsNeverNegative) {
  const Window dilated = with_same_padding({{3}, {1}, {2}}, {1, 8, 1});
  EXPECT_EQ(dilated.pad_before + dilated.pad_after, (Dims{2, 2}));
  const Window strided = with_same_padding({{3}, {10}}, {1, 20, 1});
  EXPECT_EQ(strided.pad_before + strided.pad_after, (Dims{0, 0}));
}

TEST_F(Semantics, ConvolutionIsACorrelation) {
  const Value weights = s.graph.add_constant(Tensor::from<float>({1, 2, 1}, {1, 10}));
  const Value x = given({1, 3, 1}, {1, 2, 3});
  expect(conv(x, weights, {}, {.pad_before = {1}}), {10, 21, 32});
  expect(conv_transpose(x, weights, {}, {.stride = {3}}), {1, 10, 0, 2, 20, 0, 3, 30});
}

TEST_F(Semantics, NanAndInfinityPassThrough) {
  const Value x = given({4}, {NAN, -INFINITY, INFINITY, -1});
  expect(relu(x), {NAN, 0, INFINITY, 0});
  expect(clamp(x, 0, 6), {NAN, 0, 6, 0});
  expect(sigmoid(x), {NAN, 0, 1, 0.268941421});
  expect(x / given({1}, {0}), {NAN, -INFINITY, INFINITY, -INFINITY});
  expect(reduce_max(x, {0}), {NAN});
  expect(maximum(given({1}, {0}), x), {NAN, 0, INFINITY, 0});
}

TEST_F(Semantics, AnEmptyProductIsZero) {
  expect(matmul(s.input({2, 0}), s.input({0, 3})), {0, 0, 0, 0, 0, 0});
  expect(relu(s.input({0, 3})), {});
  expect(reduce_max(s.input({2, 0}), {1}), {-INFINITY, -INFINITY});
}

TEST_F(Semantics, IntegersKeepAll64Bits) {
  const int64_t large = (int64_t{1} << 62) + 1;
  s.output(given<int64_t>({1}, {large}) + given<int64_t>({1}, {2}));
  EXPECT_EQ(s.expected()[0].values<int64_t>()[0], large + 2);
}

TEST_F(Semantics, IntegerDivisionIsDefinedEverywhere) {
  const Value a = given<int32_t>({4}, {-7, 7, 1, INT32_MIN});
  const Value b = given<int32_t>({4}, {2, -2, 0, -1});
  expect(a / b, {-3, -3, 0, INT32_MIN});
  expect(binary(BinaryKind::floor_mod, a, b), {1, -1, 0, 0});
}

TEST_F(Semantics, PaddingModes) {
  const Value x = given({3}, {1, 2, 3});
  expect(pad(x, {2}, {1}, PadMode::reflect), {3, 2, 1, 2, 3, 2});
  expect(pad(x, {2}, {1}, PadMode::symmetric), {2, 1, 1, 2, 3, 3});
  expect(pad(x, {2}, {1}, PadMode::edge), {1, 1, 1, 2, 3, 3});
  expect(pad(x, {2}, {1}, PadMode::wrap), {2, 3, 1, 2, 3, 1});
  expect(pad(x, {-1}, {1}), {2, 3, 0});
}

TEST_F(Semantics, SlicesFollowPython) {
  const Value x = given({5}, {0, 1, 2, 3, 4});
  expect(slice_range(x, 0, -2, INT64_MAX), {3, 4});
  expect(slice_range(x, 0, 100, INT64_MIN, -2), {4, 2, 0});
  expect(slice_range(x, 0, 3, 1), {});
}

TEST_F(Semantics, ShapeFaultsNameTheShapes) {
  EXPECT_ERROR(matmul(s.input({2, 3}), s.input({4, 5})), "cannot multiply float32[2,3] by float32[4,5]");
  EXPECT_ERROR(reshape(s.input({2, 3}), {4, -1}), "cannot reshape [2,3] to [4,-1]");
  EXPECT_ERROR(conv(s.input({1, 8, 8, 3}), s.weights({4, 3, 3, 5})),
               "3 channels does not fit 4 filters over 5 channels");
  EXPECT_ERROR(concat({s.input({2, 3}), s.input({3, 3})}, 1), "cannot join");
}

}  // namespace
}  // namespace dunnock
