// Each CPU kernel against the reference, on seeded shapes with ragged ends.
#include <cmath>

#include "backends/cpu/instruction_set.h"
#include "core/axes.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/sequences.h"
#include "ops/window.h"
#include "support/sample.h"
#include "support/windows.h"

namespace dunnock {
namespace {

// Checks the sample, and that no node fell back to the reference.
std::set<std::string> check(Sample& s, Value y, double tolerance = 1e-5) {
  s.output(y);
  std::set<std::string> kernels = s.check_on_cpu(tolerance);
  for (const std::string& kernel : kernels) EXPECT_FALSE(kernel.starts_with("ref:")) << kernel;
  return kernels;
}

Value with_epilogue(Sample& s, Value y) {
  if (s.chance(40)) y = y + s.input(y.shape());
  if (s.chance(40)) y = s.chance(50) ? relu(y) : clamp(y, -0.5, 0.5);
  if (s.chance(30)) y = s.one_of({silu, hard_swish, gelu})(y);
  if (s.chance(20)) y = y * s.input(s.chance(50) ? Shape{y.dim(-1)} : y.shape().with(y.rank() - 1, 1));
  return y;
}

Value image_for(Sample& s, const Window& window, int64_t extra, int64_t channels) {
  Shape shape = {s.one_of({1, 1, 2, 3})};
  for (int axis = 0; axis < window.size.size(); ++axis)
    shape.push_back(WindowAxis(window, axis).extent() + s.pick(0, extra));
  if (!s.chance(15)) return s.input(shape + Dims{channels});
  return to_channels_last(s.input(Dims{shape[0], channels} + shape.range(1, shape.size())));
}

TEST(Kernels, HalfFloatsRoundToNearestAndKeepInfinities) {
  const std::vector<float> given = {1.0009f, -2049, 2051, 65519, 65520, -INFINITY, 0x1.8p-24f, 0x1p-15f, NAN};
  const std::vector<float> expected = {1 + 0x1p-10f, -2048, 2052, 65504, INFINITY, -INFINITY, 0x1p-23f, 0x1p-15f};
  for (const cpu::Simd* simd : cpu::supported_instruction_sets()) {
    std::vector<uint16_t> halves(given.size());
    std::vector<float> back(given.size());
    simd->fp16.narrow({given.data(), 0, halves.data(), 0, 1, std::ssize(given)});
    simd->fp16.widen({halves.data(), 0, back.data(), 0, 1, std::ssize(given)});
    EXPECT_TRUE(std::isnan(back.back())) << simd->name;
    back.pop_back();
    EXPECT_EQ(back, expected) << simd->name;
  }
}

TEST(Kernels, Convolution) {
  for_seeds(120, [](Sample& s) {
    const int spatial = s.one_of({1, 2, 2, 2, 3});
    const int64_t groups = s.one_of({1, 1, 1, 2, 3});
    const Window window = random_window(s, spatial, spatial == 3 ? 2 : 3);
    const Value x = image_for(s, window, spatial == 3 ? 3 : 9, groups * s.pick(1, 7));
    const int64_t filters = groups * s.pick(1, s.chance(30) ? 4 : 70 / groups);
    const Value weights = s.weights(Dims{filters} + window.size + Dims{x.dim(-1) / groups});
    check(s, with_epilogue(s, conv(x, weights, s.chance(70) ? s.constant({filters}) : Value(), window, groups)));
  });
}

// The error is that of rounding weights and inputs to 8 or 11 bits, and Winograd's algorithm multiplies it.
TEST(Kernels, SixteenBitWeights) {
  for_seeds(60, [](Sample& s) {
    s.precision = s.one_of({DType::bf16, DType::f16});
    const double tolerance = s.precision == DType::bf16 ? 3e-2 : 1e-2;
    if (s.chance(20)) {
      const int64_t heads = s.pick(1, 3);
      const Shape keys = {1, s.pick(1, 70), heads * s.pick(1, 20)};
      check(s, attention(s.input(keys.with(1, s.pick(2, 30))), s.input(keys), s.input(keys), heads, 0.3f), tolerance);
      return;
    }
    const bool is_square = s.chance(25);
    const Window window =
        is_square ? completed({{3, 3}}, {1, 1, 1, 1}) : random_window(s, s.one_of({1, 2}), s.one_of({1, 3}));
    const int64_t groups = is_square ? 1 : s.one_of({1, 1, 2});
    const Value x = image_for(s, window, 12, is_square ? s.pick(30, 36) : groups * s.pick(1, s.chance(20) ? 70 : 5));
    const int64_t filters = groups * s.pick(16, 40);
    const Value y = conv(x, s.weights(Dims{filters} + window.size + Dims{x.dim(-1) / groups}), s.constant({filters}),
                         window, groups);
    check(s, s.chance(50) ? y : relu(y + s.input(y.shape())), tolerance);
  });
}

TEST(Kernels, TransposedConvolution) {
  for_seeds(80, [](Sample& s) {
    const int64_t groups = s.one_of({1, 1, 2, 3});
    Window window = random_window(s, s.one_of({1, 2, 2, 3}), 3);
    window.pad_after[0] -= s.pick(0, 2);
    const Value x = image_for(s, window, 2, groups * s.pick(1, 3));
    const int64_t filters = groups * s.pick(1, 5);
    const Value weights = s.weights(Dims{filters} + window.size + Dims{x.dim(-1) / groups});
    check(s, with_epilogue(s, conv_transpose(x, weights, s.constant({filters}), window, groups)));
  });
}

Value three_by_three(Sample& s, Value x, int64_t filters) {
  const Window window = {.pad_before = {s.pick(0, 2), 1}, .pad_after = {1, s.pick(0, 2)}};
  return conv(x, s.weights({filters, 3, 3, x.dim(-1)}), s.constant({filters}), window);
}

TEST(Kernels, Winograd) {
  std::set<std::string> seen;
  for_seeds(16, [&](Sample& s) {
    const int64_t side = s.one_of({5, 14});
    const Value x = s.input({s.pick(1, 2), side + s.pick(0, 3), side + s.pick(0, 3), s.pick(24, 40)});
    seen.merge(check(s, with_epilogue(s, three_by_three(s, x, s.pick(20, 70))), 2e-5));
  });
  EXPECT_TRUE(seen.contains("winograd_4x4") || seen.contains("winograd_2x2"));
}

TEST(Kernels, StackedImagesOfOnePixelShareAnOperand) {
  Sample s;
  const Value y = conv(s.input({40, 3, 3, 16}), s.input({32, 3, 3, 16}), {}, {});
  check(s, y * s.input({1, 1, 1, 32}), 2e-5);
}

TEST(Kernels, ALayerIsFinishedOnceWhereItsReaderSkipsRows) {
  for_seeds(8, [](Sample& s) {
    const Value x = sigmoid(three_by_three(s, s.input({1, s.pick(40, 70), 8, 16}), 64));
    const int64_t stride = s.one_of({2, 5, 8});
    check(s, conv(x, s.weights({16, 1, 1, 64}), {}, {.stride = {stride, 2}}), 2e-5);
  });
}

TEST(Kernels, WinogradKeepsNanAndInfinityWhereTheyBelong) {
  Sample s;
  const Tensor image = s.tensor({1, 16, 16, 32});
  image.values<float>()[5] = NAN;
  image.values<float>()[(7 * 16 + 8) * 32 + 3] = INFINITY;
  EXPECT_TRUE(check(s, relu(three_by_three(s, s.input(image), 32)), 2e-5).contains("winograd_4x4"));
}

TEST(Kernels, WinogradDownTheRows) {
  std::set<std::string> seen;
  const bool took_all = for_seeds(40, [&](Sample& s) {
    const int spatial = s.one_of({1, 2, 2});
    Window window = random_window(s, spatial, 5);
    window.size[0] = s.pick(4, 11);
    window.stride[0] = s.one_of({1, 1, 2});
    window.dilation[0] = 1;
    const int64_t groups = s.one_of({1, 1, 2});
    Shape shape = {s.pick(1, 2), s.pick(24, 40), groups * (spatial == 1 ? s.pick(40, 50) : s.one_of({3, 3, 9, 16}))};
    if (spatial == 2) shape = shape.range(0, 2) + Dims{s.chance(15) ? 110 : s.pick(13, 18), shape.back()};
    const bool is_planar = shape.back() == 3;
    const Tensor image = s.tensor(is_planar ? permute(shape, {0, 3, 1, 2}) : shape);
    if (s.chance(30)) image.values<float>()[s.pick(0, image.elements() - 1)] = s.one_of({NAN, INFINITY});
    const int64_t filters = groups * s.one_of({5, 8, 16, 23, 37, 70});
    const Value weights = s.weights(Dims{filters} + window.size + Dims{shape.back() / groups});
    const Value x = is_planar ? to_channels_last(s.input(image)) : s.input(image);
    seen.merge(check(s, with_epilogue(s, conv(x, weights, s.constant({filters}), window, groups)), 2e-5));
  });
  if (!took_all) return;
  for (const char* name : {"winograd_4x1", "winograd_5x1", "winograd_6x1"}) EXPECT_TRUE(seen.contains(name)) << name;
}

TEST(Kernels, FewFiltersPassOnAnInfinity) {
  for (const int64_t filters : {3, 8, 16, 24, 40}) {
    Sample s;
    const Tensor x = s.tensor({37, 37});
    for (int i = 0; i < 37; ++i) x.values<float>()[i * 37 + i] = INFINITY;
    check(s, dense(s.input(x), s.weights({filters, 37})));
  }
}

TEST(Kernels, Depthwise) {
  for_seeds(120, [](Sample& s) {
    Window window = random_window(s, s.one_of({1, 2, 2, 2}), 3);
    window.size.back() = s.one_of({1, 2, 3, 3, 5, 5, 7});
    Shape shape = image_for(s, window, 3, s.pick(1, 40)).shape();
    shape[shape.size() - 2] += s.pick(0, 50);
    const int64_t channels = shape.back();
    const int64_t filters = channels * (channels < 8 ? s.pick(1, 3) : 1);
    const Value weights = s.weights(Dims{filters} + window.size + Dims{1});
    check(s, with_epilogue(s, conv(s.input(shape), weights, s.constant({filters}), window, channels)));
  });
}

TEST(Kernels, Pooling) {
  for_seeds(100, [](Sample& s) {
    const int spatial = s.one_of({1, 2, 2, 3});
    const Window window = random_window(s, spatial, spatial == 3 ? 3 : 5);
    const Value x = image_for(s, window, spatial == 3 ? 3 : 20, s.pick(1, 20));
    check(s, with_epilogue(s, pool(static_cast<PoolKind>(s.pick(0, 3)), x, window, s.chance(50))));
  });
}

TEST(Kernels, Dense) {
  for_seeds(60, [](Sample& s) {
    const int64_t depth = s.chance(15) ? s.pick(1025, 2100) : s.pick(1, 70);
    const Value x = s.input(s.shape(s.one_of({0, 1, 2, 6}), depth > 100 ? 1 : 3) + Dims{s.pick(1, 20), depth});
    const int64_t outputs = s.pick(1, 140);
    const Value weights = s.weights({outputs, depth});
    check(s, with_epilogue(
                 s, s.chance(50) ? dense(x, weights, s.constant({outputs})) : matmul(x, transpose(weights, {1, 0}))));
  });
}

TEST(Kernels, ProductsOfComputedMatrices) {
  for_seeds(50, [](Sample& s) {
    Shape size = s.shape(3, 40);
    if (s.chance(25)) size[0] = 1;
    const Value a = s.input(Dims{s.one_of({1, 1, 2}), s.one_of({1, 1, 3}), size[0], size[1]});
    if (s.chance(30)) {
      check(s, dense(a, s.input({size[2], size[1]}), s.input({size[2]})));
    } else {
      check(s, matmul(a, s.input(Dims{s.one_of({1, 2}), s.one_of({1, 3}), size[1], size[2]})));
    }
  });
}

TEST(Kernels, Attention) {
  for_seeds(40, [](Sample& s) {
    const auto [batch, heads, queries, keys] =
        std::array{s.pick(1, 2), s.pick(1, 3), s.pick(1, s.chance(35) ? 1 : 30), s.pick(1, 70)};
    const Value kv = s.input({batch, keys, heads * 26});
    const Shape mask = {s.one_of({int64_t{1}, batch}), s.one_of({int64_t{1}, heads}), s.one_of({int64_t{1}, queries}),
                        s.one_of({int64_t{1}, keys})};
    check(s, attention(s.input({batch, queries, heads * 9}), slice(kv, 2, 0, heads * 9),
                       slice(kv, 2, heads * 9, heads * 17), heads, 0.7f, s.chance(70) ? s.input(mask, 3) : Value()));
  });
}

TEST(Kernels, ReductionsAndNorms) {
  for_seeds(150, [](Sample& s) {
    Shape shape = s.shape(static_cast<int>(s.pick(1, 4)), 5);
    shape[s.pick(0, shape.size() - 1)] = s.pick(2, s.chance(10) ? 20000 / shape.product() + 2 : 100);
    const Value x = s.input(shape, 5);
    const Dims axes = s.permutation(x.rank()).range(0, static_cast<int>(s.pick(1, x.rank())));
    switch (s.pick(0, 4)) {
      case 0: s.output(s.one_of({softmax, log_softmax})(x, axes[0])); break;
      case 1: s.output(standardize(x, {axes[0]}, 0.1f, s.chance(50))); break;
      case 2: s.output(layer_norm(x, s.constant({x.dim(-1)}), s.constant({x.dim(-1)}), 0.1f)); break;
      default: s.output(reduce(static_cast<ReduceKind>(s.pick(0, 3)), s.chance(30) ? x * x : x + 1, axes));
    }
    check(s, x);
  });
}

TEST(Kernels, SoftmaxKeepsTheManySmallTermsOfALongRow) {
  Sample s;
  const Tensor x = s.tensor({1, 100000}, 0.1f);
  x.values<float>()[0] = 17;
  check(s, softmax(s.input(x), 1), 1e-5);
}

TEST(Kernels, TopKPositionsAndRunningSums) {
  for_seeds(60, [](Sample& s) {
    const Tensor values = s.tensor({s.pick(1, 3), s.pick(1, 90), s.one_of({1, 3, 37})}, 9);
    const bool is_odd = s.chance(50);
    for (float& value : values.values<float>())
      value = is_odd && s.chance(3) ? s.one_of({NAN, -NAN, INFINITY, -INFINITY, -0.0f}) : std::round(value);
    const Value x = s.input(values);
    const int axis = static_cast<int>(s.pick(1, 2));
    s.output(top_k(x, s.pick(1, std::min(x.dim(axis), s.one_of<int64_t>({9, 90}))), axis, s.chance(50))[1]);
    s.output(reduce(s.one_of({ReduceKind::arg_max, ReduceKind::arg_min}), x, {axis}));
    check(s, cumulative(CumulativeKind::sum, x, axis), 0);
  });
}

TEST(Kernels, ShufflesOfPixelsIntoPlanes) {
  for_seeds(12, [](Sample& s) {
    const Value x = s.input({s.pick(1, 3), s.pick(8, 20), 2, s.pick(2, 4), s.pick(8, 20)});
    s.output(transpose(x, {4, 1, 0, 2, 3}));
    check(s, transpose(x, {4, 0, 2, 1, 3}), 0);
  });
}

TEST(Kernels, TransposesOfAnySize) {
  for_seeds(60, [](Sample& s) {
    const auto size = [&] { return s.pick(2, s.one_of({4, 20, 120})); };
    check(s, transpose(s.input({2, size(), size()}), {0, 2, 1}), 0);
  });
}

TEST(Kernels, WavesOfLargeAngles) {
  for_seeds(20, [](Sample& s) {
    const Value x = s.input({300}, s.one_of({40.0f, 5900.0f, 7000.0f, 1e9f}));
    check(s, unary(s.one_of({UnaryKind::sin, UnaryKind::cos}), x), 3e-7);
  });
}

TEST(Kernels, Resize) {
  for_seeds(80, [](Sample& s) {
    const Value x = s.input(s.shape(static_cast<int>(s.pick(1, 3)), 7) + Dims{s.pick(1, 20)});
    std::vector<std::pair<int, Taps>> axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t outputs = s.pick(1, 12);
      const auto at = [&](int64_t i) { return static_cast<double>(i * x.dim(axis)) / static_cast<double>(outputs); };
      if (s.chance(axis == 1 || axis == 2 ? 10 : 80)) continue;
      axes.emplace_back(axis, s.chance(30) ? nearest_taps(x.dim(axis), outputs, at)
                                           : filter_taps(x.dim(axis), outputs, at, {s.chance(30)}));
    }
    check(s, with_epilogue(s, resize(x, axes)));
  });
}

TEST(Kernels, PadGatherAndConcat) {
  for_seeds(150, [](Sample& s) {
    const Value x = cast(s.input(s.shape(static_cast<int>(s.pick(0, 3)), 5) + Dims{s.pick(1, 40)}, 50),
                         s.one_of({DType::f32, DType::f32, DType::i8, DType::i64}));
    const auto axis = static_cast<int>(s.pick(0, x.rank() - 1));
    const Dims none = Dims::filled(x.rank(), 0);
    s.output(pad(x, none.with(axis, s.pick(0, 9)), none.with(x.rank() - 1, s.pick(0, 20)),
                 static_cast<PadMode>(s.pick(0, 4)), scalar_like(x, 7)));
    std::vector<int64_t> indices(s.pick(1, 40));
    for (int64_t& index : indices) index = s.pick(-x.dim(axis), x.dim(axis) - 1);
    s.output(
        gather(x, s.chance(50) ? index_vector(s.graph, indices) : s.input(Tensor::from({std::ssize(indices)}, indices)),
               axis));
    check(s, concat({x, reverse(x, axis), x}, axis));
  });
}

TEST(Kernels, FiltersOverOneChannel) {
  for_seeds(40, [](Sample& s) {
    const Window window = random_window(s, static_cast<int>(s.pick(1, 2)), 20);
    const int64_t filters = s.pick(1, 3);
    check(s, with_epilogue(s, conv(image_for(s, window, 9, 1), s.weights(Dims{filters} + window.size + Dims{1}),
                                   s.constant({filters}), window)));
  });
}

TEST(Kernels, AWholeLstmLimitsItsCell) {
  for_seeds(10, [](Sample& s) {
    const auto [batch, units] = std::pair(s.pick(1, 3), s.pick(1, 40));
    const Values operands = {s.input({batch, s.pick(1, 6), 4 * units}, 3), s.weights({4 * units, units}),
                             s.input({batch, units}), s.input({batch, units})};
    Node& all = add_node(std::make_shared<Lstm>(LstmAttributes{s.one_of({0.5f, INFINITY})}), operands);
    s.output(all.output(1));
    EXPECT_TRUE(check(s, all.output(0)).contains("lstm"));
  });
}

TEST(Kernels, WideDilatedConvolutions) {
  for_seeds(12, [](Sample& s) {
    const int axes = static_cast<int>(s.pick(1, 2));
    Window window;
    Shape image = {s.pick(1, 2)};
    for (int axis = 0; axis < axes; ++axis) {
      const int64_t dilation = s.pick(axis == 0 ? 2 : 1, 3);
      window.dilation.push_back(dilation);
      window.pad_before.push_back(dilation * s.pick(0, 2));
      window.pad_after.push_back(s.pick(0, 4));
      image.push_back(9 * dilation + s.pick(0, 5));
    }
    const int64_t channels = axes == 1 ? 64 : 32;
    const Value weights = s.weights(Dims{channels} + Dims::filled(axes, 3) + Dims{channels});
    check(s, with_epilogue(s, conv(s.input(image + Dims{channels}), weights, s.constant({channels}), window)));
  });
}

TEST(Kernels, AWholeGru) {
  for_seeds(20, [](Sample& s) {
    const auto [batch, units] = std::pair(s.pick(1, 3), s.pick(1, 70));
    const Values operands = {s.input({batch, s.pick(1, 6), 3 * units}, 3), s.weights({3 * units, units}),
                             s.input({batch, units}), s.constant({3 * units})};
    EXPECT_TRUE(check(s, add_node(std::make_shared<Gru>(), operands).output()).contains("gru"));
  });
}

TEST(Kernels, OneRowTimesManyPanels) {
  for_seeds(40, [](Sample& s) {
    const auto [depth, columns] = std::pair(s.one_of<int64_t>({1, 37, 1100}), s.pick(1, 700));
    check(s, with_epilogue(s, dense(s.input({1, depth}), s.weights({columns, depth}), s.constant({columns}))));
  });
}

TEST(Kernels, Scatter) {
  for_seeds(40, [](Sample& s) {
    const Value x = tanh(s.input(s.shape(2, 9)));
    std::vector<int64_t> rows = {s.pick(-x.dim(0), -1)};
    while (s.chance(85)) rows.push_back(s.chance(70) ? (rows.back() + 1) % x.dim(0) : s.pick(0, x.dim(0) - 1));
    const Tensor indices = Tensor::from({std::ssize(rows)}, rows);
    const Values operands = {x, s.chance(50) ? s.input(indices) : s.graph.add_constant(indices),
                             s.input({std::ssize(rows), x.dim(1)})};
    check(s, tanh(apply<Scatter>({s.chance(50), BinaryKind::add}, operands)));
  });
}

TEST(Kernels, IntegersAndBooleans) {
  for_seeds(60, [](Sample& s) {
    const Shape shape = s.shape(static_cast<int>(s.pick(0, 2)), 4) + Dims{s.pick(1, 40)};
    const DType dtype = s.one_of({DType::i32, DType::i64});
    const auto operand = [&] {
      Shape own = shape;
      for (int64_t& size : own) size = s.chance(30) ? 1 : size;
      return cast(s.input(own, 5), dtype);
    };
    const Value a = operand();
    const Value b = operand();
    const Value mask =
        binary(s.one_of({BinaryKind::bit_and, BinaryKind::bit_or, BinaryKind::bit_xor, BinaryKind::equal}), less(a, b),
               logical_not(equal(b, operand())));
    s.output(less_equal(a, b));
    check(s, select(mask, a * b - minimum(a, b), maximum(a, b) + operand()), 0);
  });
}

TEST(Kernels, ConcatWithAnEmptyPart) {
  Sample s;
  check(s, concat({s.input({3, 4}), s.input({3, 0})}, 1));
}

TEST(Kernels, ElementwiseChainsWithAnyBroadcast) {
  for_seeds(150, [](Sample& s) {
    const Shape shape = s.shape(static_cast<int>(s.pick(0, 3)), 4) + Dims{s.chance(10) ? 1500 : s.pick(1, 40)};
    Values pool;
    for (int i = 0; i < 3; ++i) {
      Shape own = shape;
      for (int64_t& size : own) size = s.chance(25) ? 1 : size;
      pool.push_back(s.input(own));
    }
    for (int64_t steps = s.pick(1, 30); steps > 0; --steps) {
      const Value a = pool[s.pick(0, std::ssize(pool) - 1)];
      const Value b = pool.back();
      const Value next[] = {tanh(a + b),   a * b,       (a - b) * 0.5,
                            minimum(a, b), prelu(b, a), select(less(pool[0], pool[1]), a, b)};
      pool.push_back(next[s.pick(0, 5)]);
    }
    check(s, pool.back());
  });
}

TEST(Kernels, EveryFunctionIsAccurateAndHandlesSpecialValues) {
  std::vector<float> values = {0, NAN, INFINITY, -INFINITY, 0.5, 1.5, 2.5, -0.5, 1e-20, 1e20, -1e20, 88, 3e9};
  for (int i = -400; i <= 400; ++i) values.push_back(static_cast<float>(i) * 0.0317f);
  const auto check_relative = [&](const std::function<Value(Value)>& function) {
    Sample s;
    const Value y = function(s.input(Tensor::from({std::ssize(values)}, values)));
    // Dividing by the expected size makes the tolerance hold for each element.
    s.output(y);
    const Tensor size = s.expected()[0];
    for (float& value : size.values<float>())
      value = std::isfinite(value) ? std::clamp(std::abs(value), 1.0f, 1e37f) : 1;
    s.graph.erase(*s.graph.outputs()[0]);
    check(s, y / s.input(size), 1e-6);
  };
  for (int kind = 0; kind <= static_cast<int>(UnaryKind::atanh); ++kind) {
    if (kind != static_cast<int>(UnaryKind::bit_not))
      check_relative([&](Value x) { return unary(static_cast<UnaryKind>(kind), x); });
  }
  for (int kind = 0; kind <= static_cast<int>(BinaryKind::atan2); ++kind) {
    check_relative([&](Value x) { return binary(static_cast<BinaryKind>(kind), x, reverse(x, 0)); });
  }
  for (const auto activation : {relu, silu, hard_swish, gelu, gelu_tanh}) check_relative(activation);
}

}  // namespace
}  // namespace dunnock
