// The rewrites that move data around. optimized_ops() also checks the results.
#include "ops/movement.h"
#include "support/sample.h"

namespace dunnock {
namespace {

class Layout : public testing::Test {
 protected:
  // A convolution as ONNX has it.
  Value first_conv(Value image) {
    return to_channels_first(conv(to_channels_last(image), s.weights({8, 1, 1, image.dim(1)})));
  }
  int64_t count(Value y, const std::string& op) {
    s.output(y);
    return std::ranges::count(s.optimized_ops(), op);
  }

  Sample s;
  Value x = s.input({2, 8, 5, 6});
};

TEST_F(Layout, OnlyTheEndsOfANetworkAreTransposed) {
  const Value a = relu(first_conv(x));
  const Value gate = sigmoid(first_conv(reduce_mean(a, {2, 3})));
  const Value joined = concat({a * gate, slice(a, 1, 2, 4) + s.constant({4, 1, 1})}, 1);
  EXPECT_EQ(count(softmax(first_conv(pad(joined, {0, 0, 1, 0}, {0, 1, 0, 0}, PadMode::edge)), 1), "transpose"), 2);
}

TEST_F(Layout, AnInnerOutputKeepsItsLayout) {
  const Value inner = relu(first_conv(x));
  s.output(inner);
  EXPECT_EQ(count(first_conv(inner), "transpose"), 3);
}

TEST_F(Layout, AChannelShuffleBecomesAGather) {
  const Value a = concat({first_conv(x), first_conv(x)}, 1);
  const Value shuffled = reshape(transpose(reshape(a, {2, 2, 8, 5, 6}), {0, 2, 1, 3, 4}), a.shape());
  s.output(first_conv(shuffled));
  EXPECT_EQ(s.optimized_ops(), (Names{"concat", "conv", "conv", "conv", "gather", "transpose", "transpose"}));
}

TEST_F(Layout, ViewsThatUndoEachOtherGo) {
  const Value there = transpose(reshape(x, {16, 30}), {1, 0});
  s.output(reshape(transpose(reshape(there, {5, 6, 2, 8}), {2, 3, 0, 1}), x.shape()));
  EXPECT_EQ(s.optimized_ops(), Names{});
}

TEST_F(Layout, ViewsThatOnlyLookAsIfTheyDidStay) {
  EXPECT_GT(count(reshape(transpose(reshape(transpose(reshape(x, {16, 30}), {1, 0}), {16, 30}), {1, 0}), x.shape()),
                  "transpose"),
            0);
}

TEST_F(Layout, ATransposeOfUnitAxesIsAReshape) {
  s.output(transpose(s.input({1, 7, 1, 3}), {2, 1, 3, 0}));
  EXPECT_EQ(s.optimized_ops(), Names{"reshape"});
}

TEST_F(Layout, ABiasMovesInFrontOfAReshapeOnlyIfRowsAreKept) {
  const auto product = [&] { return dense(reshape(x, {80, 6}), s.weights({4, 6})); };
  EXPECT_EQ(count(reshape(product(), {8, 10, 4}) + s.constant({4}), "add"), 0);
  EXPECT_EQ(count(reshape(product(), {40, 8}) + s.constant({8}), "add"), 1);
}

Value random_view(Sample& s, Value x) {
  const int64_t axis = s.pick(0, x.rank() - 1);
  const int64_t length = x.dim(axis);
  switch (s.pick(0, 5)) {
    case 0: return slice_range(x, axis, s.pick(0, length - 1), length, s.pick(1, 2));
    case 1: return s.chance(50) ? reverse(x, axis) : slice(x, axis, 0, (length + 1) / 2);
    case 2:
      return x.rank() < 6 && x.elements() < 2000 ? tile(x, Dims::filled(x.rank(), 1).with(static_cast<int>(axis), 2))
                                                 : x;
    case 3: return transpose(x, s.permutation(x.rank()));
    default: break;
  }
  Shape shape;
  int64_t rest = x.elements();
  for (int64_t tries = s.pick(0, 5); tries > 0; --tries) {
    const int64_t size = s.pick(1, 6);
    if (rest % size != 0) continue;
    shape.push_back(size);
    rest /= size;
  }
  return reshape(x, s.chance(50) ? shape + Dims{rest} : Dims{rest} + shape);
}

TEST(Views, RandomChainsKeepTheirResults) {
  for_seeds(400, [](Sample& s) {
    Value y = s.input(s.shape(static_cast<int>(s.pick(1, 4)), 8), 100);
    y = cast(y, s.one_of({DType::f32, DType::f32, DType::i8, DType::f16, DType::i64}));
    for (int64_t steps = s.pick(1, 6); steps > 0; --steps) {
      y = random_view(s, y);
      if (s.chance(10)) s.output(y);
    }
    s.output(y);
    s.check_on_cpu(0);
  });
}

}  // namespace
}  // namespace dunnock
