// Quantised operations on the CPU: the same bits as the reference on every instruction set, and within one step of
// their float formulas.
#include "core/element.h"
#include "eval/evaluate.h"
#include "ops/activation.h"
#include "ops/coded.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/integer_layers.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "passes/passes.h"
#include "support/sample.h"
#include "support/windows.h"

namespace dunnock {
namespace {

Tensor integers(Sample& s, DType dtype, const Shape& shape) {
  const Grid range = Grid::of(dtype);
  Tensor tensor({dtype, shape});
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    store_element(dtype, tensor.data(), i,
                  s.chance(10) ? s.one_of<int64_t>({range.low, range.high}) : s.pick(range.low, range.high));
  }
  return tensor;
}

DType any_byte(Sample& s) {
  return s.one_of({DType::i8, DType::u8});
}

// Its values span about -2 to 2, times `scale`.
Grid any_grid(Sample& s, DType dtype, float scale = 1) {
  const Grid range = Grid::of(dtype);
  const int64_t zero = s.chance(30) ? range.low : s.pick(range.low, range.high);
  return Grid::of(dtype,
                  scale * static_cast<float>(s.pick(200, 600)) / 100 / static_cast<float>(range.high - range.low),
                  static_cast<int32_t>(zero));
}

Value real_input(Sample& s, const Shape& shape, const Grid& grid) {
  // A quantisation in the graph lets the passes choose the sign.
  return s.chance(30) ? snap(s.input(shape, 2), grid)
                      : dequantize(s.input(integers(s, grid.dtype, shape)), grid.scale, grid.zero);
}

Value real_input(Sample& s, const Shape& shape) {
  return real_input(s, shape, any_grid(s, any_byte(s)));
}

// For one scale, or one for each filter; with zero points that vanish, that are shared, or that differ.
Value real_weights(Sample& s, const Shape& shape, int axis = 0, bool shares_zero = false) {
  const DType dtype = any_byte(s);
  const Shape single = Shape::filled(shape.size(), 1);
  const Shape each = single.with(axis, shape[axis]);
  const double size = 0.01 / std::sqrt(static_cast<double>(shape.with(axis, 1).product()));
  const Value scales = (abs(s.constant(s.chance(50) ? single : each)) + 0.5) * size;
  const Value zeros = s.chance(50)
                          ? full(s.graph, dtype, single, dtype == DType::u8 ? 128 : 0)
                          : s.graph.add_constant(integers(s, dtype, shares_zero || s.chance(50) ? single : each));
  return Coded::with_broadcast(s.graph.add_constant(integers(s, dtype, shape)), scales, zeros).decoded();
}

Value any_bias(Sample& s, int64_t count) {
  return s.chance(70) ? s.constant({count}) : Value();
}

void expect_no_fallback(const std::set<std::string>& kernels) {
  for (const std::string& kernel : kernels) EXPECT_FALSE(kernel.starts_with("ref:")) << kernel;
}

// `y` is one operation on dequantised values.
std::set<std::string> check(Sample& s, Value y, const Grid& grid) {
  s.output(quantize(y, grid));
  const std::unique_ptr<Graph> formed = s.graph.clone();
  optimize(*formed, false);
  const std::vector<int64_t> by_formula = to_vector<int64_t>(s.expected()[0]);
  const std::vector<int64_t> by_integers = to_vector<int64_t>(evaluate(*formed, s.inputs)[0]);
  const auto is_close = [](int64_t a, int64_t b) { return std::abs(a - b) <= 1; };
  EXPECT_TRUE(std::ranges::equal(by_formula, by_integers, is_close));
  std::set<std::string> kernels = s.check_exactly_on_cpu();
  expect_no_fallback(kernels);
  return kernels;
}

bool has_kernel(const std::set<std::string>& kernels, std::string_view start) {
  return std::ranges::any_of(kernels, [&](const std::string& kernel) { return kernel.starts_with(start); });
}

void check_layer(Sample& s, Value y) {
  if (s.chance(40)) y = clamp(y, s.one_of({-0.5, 0.0}), 1);
  const Grid grid = any_grid(s, any_byte(s), s.one_of({1.0f, 1.0f, 1e-6f}));
  if (s.chance(60)) {
    // A tiny output step magnifies the rounding of the formula itself.
    EXPECT_TRUE(grid.scale < 1e-4 ? (s.output(quantize(y, grid)), has_kernel(s.check_exactly_on_cpu(), "int8_"))
                                  : has_kernel(check(s, y, grid), "int8_"));
    return;
  }
  if (s.chance(50)) y = snap(y, grid);
  if (s.chance(70)) y = y + real_input(s, y.shape());
  if (s.chance(50)) y = snap(relu(y), any_grid(s, any_byte(s)));
  if (s.chance(30)) y = snap(hard_swish(snap(y, grid)), grid);
  s.output(y);
  expect_no_fallback(s.check_exactly_on_cpu());
}

Shape image_shape(Sample& s, const Window& window, int64_t extra, int64_t channels) {
  Shape shape = {s.one_of({1, 1, 2})};
  for (int axis = 0; axis < window.size.size(); ++axis)
    shape.push_back(WindowAxis(window, axis).extent() + s.pick(0, extra));
  return shape + Dims{channels};
}

Value real_image(Sample& s, const Shape& shape) {
  if (!s.chance(15)) return real_input(s, shape);
  return to_channels_last(real_input(s, Dims{shape[0], shape.back()} + spatial_dims(shape)));
}

TEST(IntegerKernels, Convolution) {
  for_seeds(120, [](Sample& s) {
    const int spatial = s.one_of({1, 2, 2, 2, 2, 3});
    const int64_t groups = s.one_of({1, 1, 1, 2, 3});
    const Window window = random_window(s, spatial, spatial == 3 ? 2 : 3);
    const Value x = real_image(s, image_shape(s, window, spatial == 3 ? 2 : 8, groups * s.pick(1, 10)));
    const int64_t filters = groups * s.pick(1, s.chance(40) ? 5 : 70 / groups);
    check_layer(s, conv(x, real_weights(s, Dims{filters} + window.size + Dims{x.dim(-1) / groups}),
                        any_bias(s, filters), window, groups));
  });
}

// Sets that multiply 16-bit integers take Winograd's algorithm for these.
TEST(IntegerKernels, WideThreeByThreeConvolution) {
  for_seeds(24, [](Sample& s) {
    const Window window = {{3, 3}, {1, 1}, {1, 1}, {s.pick(0, 2), s.pick(0, 2)}, {s.pick(0, 2), s.pick(0, 2)}};
    const Value x = real_image(s, image_shape(s, window, 12, s.pick(16, s.chance(20) ? 130 : 40)));
    const int64_t filters = s.pick(9, 36);
    check_layer(s, conv(x, real_weights(s, {filters, 3, 3, x.dim(-1)}), any_bias(s, filters), window, 1));
  });
}

// The most channels that each tile takes, and one more, with sums as large as they can be.
TEST(IntegerKernels, TheLargestSumsOfWinogradsAlgorithmDoNotWrap) {
  for (const auto& [channels, zero] : {std::pair{227, 0}, {228, 0}, {114, 127}, {115, 127}, {1827, 127}, {1828, 127}}) {
    Sample s;
    const auto lowest = [](const Shape& shape) {
      Tensor tensor({DType::i8, shape});
      std::ranges::fill(tensor.values<int8_t>(), -128);
      return tensor;
    };
    const int64_t side = channels < 1000 ? 14 : 8;
    const Value x = dequantize(s.input(lowest({1, side, side, channels})), 1, 3);
    const Value weights = dequantize(s.graph.add_constant(lowest({16, 3, 3, channels})), 1, zero);
    s.output(conv(x, weights, {}, {{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1));
    EXPECT_TRUE(has_kernel(s.check_exactly_on_cpu(), "int8_"));
  }
}

TEST(IntegerKernels, Depthwise) {
  for_seeds(100, [](Sample& s) {
    const Window window = random_window(s, s.one_of({1, 2, 2, 2}), s.one_of({3, 3, 6}));
    const int64_t channels = s.chance(50) ? s.one_of({8, 16, 32, 48, 80}) : s.pick(2, 70);
    const int64_t filters = channels * s.one_of({1, 1, 1, 2});
    const Value x = real_image(s, image_shape(s, window, 6, channels));
    check_layer(
        s, conv(x, real_weights(s, Dims{filters} + window.size + Dims{1}), any_bias(s, filters), window, channels));
  });
}

TEST(IntegerKernels, TransposedConvolution) {
  for_seeds(30, [](Sample& s) {
    const Window window = random_window(s, s.one_of({1, 2, 2}), 3);
    const Value x = real_image(s, image_shape(s, window, 4, s.pick(1, 9)));
    const int64_t filters = s.pick(1, 20);
    const Value weights = real_weights(s, Dims{filters} + window.size + Dims{x.dim(-1)}, 0, true);
    check_layer(s, conv_transpose(x, weights, any_bias(s, filters), window));
  });
}

TEST(IntegerKernels, Products) {
  for_seeds(90, [](Sample& s) {
    const auto [batch, rows, depth, columns] =
        std::array{s.pick(1, 3), s.pick(1, s.chance(20) ? 120 : 14), s.pick(1, 45), s.pick(1, 70)};
    const Value x = real_input(s, {batch, rows, depth});
    const Grid small = any_grid(s, any_byte(s), 0.2f);
    switch (s.pick(0, 3)) {
      case 0: return check_layer(s, dense(x, real_weights(s, {columns, depth}), any_bias(s, columns)));
      case 1: return check_layer(s, matmul(x, real_weights(s, {depth, columns}, 1)));
      case 2: return check_layer(s, matmul(x, real_input(s, {s.chance(70) ? batch : 1, depth, columns}, small)));
      default: return check_layer(s, dense(x, real_input(s, {columns, depth}, small)));
    }
  });
}

TEST(IntegerKernels, TheLargestProductsDoNotSaturate) {
  Sample s;
  const Value x = cast(s.input(Tensor::from<uint8_t>({1, 2}, {255, 255})), DType::i32);
  s.output(matmul(x, cast(s.graph.add_constant(Tensor::from<int8_t>({2, 2}, {127, -128, 127, -128})), DType::i32)));
  expect_values(s.expected()[0], {64770, -65280});
  EXPECT_TRUE(s.check_exactly_on_cpu().contains("int8_dense"));
}

TEST(IntegerKernels, GridsThatARunChooses) {
  for_seeds(60, [](Sample& s) {
    const bool convolves = s.chance(50);
    const Window window = random_window(s, 2, 3);
    const Shape shape = convolves ? image_shape(s, window, 5, s.pick(1, 20)) : Shape{s.pick(1, 20), s.pick(1, 300)};
    const Values x = dynamic_quantize(s.input(shape, s.one_of({0.0f, 1.0f, 1.0f, 50.0f})),
                                      static_cast<int>(s.pick(0, 1)), s.chance(30));
    const int64_t groups = convolves && s.chance(30) ? shape.back() : 1;
    const int64_t filters = groups > 1 ? groups : s.pick(1, 70);
    std::optional<Coded> weights =
        as_coded(real_weights(s, Dims{filters} + (convolves ? window.size : Dims()) + Dims{shape.back() / groups}));
    ASSERT_TRUE(weights);
    const Value scales = reshape(std::exchange(weights.value().scales, {}), {-1});
    const Value centred = Coded::with_broadcast(x[0], {}, x[2]).decoded();
    const Value sums = convolves ? conv(centred, weights.value().decoded(), {}, window, groups)
                                 : dense(centred, weights.value().decoded());
    Value y = s.chance(20) ? sums : cast(sums, DType::f32) * scales * x[1] + s.constant({filters});
    if (y != sums && s.chance(50)) y = relu(y + s.input(y.shape()));
    s.output(y);
    const std::set<std::string> kernels = s.check_exactly_on_cpu();
    expect_no_fallback(kernels);
    EXPECT_TRUE(has_kernel(kernels, "int8_"));
    s.optimized_ops();
  });
}

TEST(IntegerKernels, SixteenBitActivations) {
  for_seeds(30, [](Sample& s) {
    const DType dtype = s.one_of({DType::i16, DType::u16});
    const Window window = random_window(s, 2, 3);
    const Value x = real_input(s, image_shape(s, window, 4, s.pick(1, 12)), any_grid(s, dtype));
    const Value weights = real_weights(s, Dims{s.pick(1, 20)} + window.size + Dims{x.dim(-1)});
    const Value y = s.chance(60)   ? conv(x, weights, any_bias(s, weights.dim(0)), window)
                    : s.chance(80) ? reduce_mean(x, {1, 2})
                                   : tanh(x);
    check(s, y, any_grid(s, dtype));
  });
}

TEST(IntegerKernels, Elementwise) {
  for_seeds(120, [](Sample& s) {
    const Shape shape = {s.pick(1, 2), s.pick(1, s.chance(20) ? 600 : 9), s.pick(1, s.chance(50) ? 12 : 140)};
    const Value x = real_input(s, shape);
    const Value other = real_input(s, s.one_of({shape, shape, Shape{shape[2]}, shape.with(2, 1), Shape{1}}));
    const Values choices = {x + other,
                            other - x,
                            x * other,
                            maximum(x, other),
                            sigmoid(x),
                            x * snap(tanh(x), any_grid(s, DType::u8)),
                            x,
                            relu(x + other),
                            prelu(x, other),
                            x * s.constant({shape[2]})};
    check(s, choices[s.pick(0, std::ssize(choices) - 1)], any_grid(s, any_byte(s)));
  });
}

TEST(IntegerKernels, QuantizationOfOddValues) {
  for (const DType dtype : {DType::i8, DType::u8, DType::i16, DType::u16}) {
    Sample s;
    const Grid grid = Grid::of(dtype, 2, 7);
    s.output(quantize(s.input(Tensor::from<float>({8}, {1, 3, 5, -1, -3, NAN, INFINITY, -1e30f})), grid));
    expect_values(s.expected()[0], {7, 9, 9, 7, 5, 7, static_cast<double>(grid.high), static_cast<double>(grid.low)});
    s.check_exactly_on_cpu();
  }
}

TEST(IntegerKernels, PoolsAndSums) {
  for_seeds(90, [](Sample& s) {
    const Window window = random_window(s, s.one_of({1, 2, 2}), 4);
    const Grid grid = any_grid(s, any_byte(s));
    const Value x = real_input(s, image_shape(s, window, 9, s.pick(1, 80)), grid);
    const Dims axes = Dims::iota(x.rank()).range(1, x.rank() - (s.chance(70) ? 1 : 0));
    const Value y = s.chance(70) ? pool(s.one_of({PoolKind::max, PoolKind::average, PoolKind::padded_average}), x,
                                        window, s.chance(30))
                                 : reduce(s.one_of({ReduceKind::mean, ReduceKind::max}), x, axes);
    check(s, y, s.chance(50) ? grid : any_grid(s, any_byte(s)));
  });
}

TEST(IntegerKernels, Resize) {
  for_seeds(50, [](Sample& s) {
    const Grid grid = any_grid(s, any_byte(s));
    const Value x = real_input(s, {s.pick(1, 2), s.pick(2, 7), s.pick(2, 7), s.pick(1, 80)}, grid);
    const bool is_linear = s.chance(70);
    std::vector<std::pair<int, Taps>> axes;
    for (const int axis : {1, 2}) {
      const int64_t length = s.pick(1, 15);
      const auto centre = [&](int64_t i) {
        return (static_cast<double>(i) + 0.5) * static_cast<double>(x.dim(axis)) / static_cast<double>(length) - 0.5;
      };
      axes.emplace_back(
          axis, is_linear ? filter_taps(x.dim(axis), length, centre)
                          : nearest_taps(x.dim(axis), length, [&](int64_t i) { return std::round(centre(i)); }));
    }
    check(s, resize(x, axes), grid);
  });
}

TEST(IntegerKernels, ShufflesAndPaddingOfChannels) {
  for_seeds(50, [](Sample& s) {
    const Grid grid = any_grid(s, any_byte(s));
    const Value x = real_input(s, {1, s.pick(1, 9), s.pick(2, 30), s.pick(2, 90)}, grid);
    std::vector<int64_t> order(s.pick(2, 90));
    for (int64_t& channel : order) channel = s.pick(0, x.dim(-1) - 1);
    const Value y = s.chance(50) ? gather(x, index_vector(s.graph, order), 3)
                                 : pad(x, {0, 0, 0, s.pick(0, 3)}, {0, 0, 0, s.pick(1, 40)});
    EXPECT_TRUE(has_kernel(check(s, y, grid), "pick_channels"));
  });
}

TEST(IntegerKernels, SpelledOutLimitsJoinTheLayer) {
  for_seeds(10, [](Sample& s) {
    const Value y = conv(real_input(s, {1, 5, 5, 9}, any_grid(s, any_byte(s))), real_weights(s, {12, 1, 1, 9}));
    const auto kernels =
        check(s, minimum(maximum(y, scalar_like(y, 0)), scalar_like(y, 0.5)), any_grid(s, any_byte(s)));
    EXPECT_FALSE(has_kernel(kernels, "clamp"));
  });
}

TEST(IntegerKernels, SoftmaxAndPositions) {
  for_seeds(70, [](Sample& s) {
    const Shape shape = {s.pick(1, 3), s.pick(1, 20), s.pick(1, 90)};
    const int64_t axis = s.one_of({1, 2, 2});
    if (s.chance(50)) {
      const Value logits = real_input(s, shape, any_grid(s, any_byte(s), 6));
      EXPECT_TRUE(
          has_kernel(check(s, softmax(logits * 0.7, axis), Grid::of(DType::i8, 0x1p-8f, -128)), "int8_softmax"));
      return;
    }
    const Value x = s.chance(30) ? log(s.input(shape) + 0.95) : real_input(s, shape);
    s.output(reduce(s.one_of({ReduceKind::arg_max, ReduceKind::arg_min}), x, {axis}));
    expect_no_fallback(s.check_on_cpu(0));
  });
}

TEST(IntegerKernels, ChainsOfLayersRunInBands) {
  for_seeds(25, [](Sample& s) {
    const Grid grid = any_grid(s, any_byte(s));
    Value x = snap(s.input({1, s.pick(6, 20), s.pick(6, 12), s.one_of({3, 8, 16})}), grid);
    for (int64_t blocks = s.pick(1, 2); blocks > 0; --blocks) {
      const int64_t wide = s.one_of({8, 24, 72});
      const Value padded =
          pad(snap(conv(x, real_weights(s, {wide, 1, 1, x.dim(-1)})), grid), {0, 1, 1, 0}, {0, 1, 1, 0});
      Value y = snap(relu(conv(padded, real_weights(s, {wide, 3, 3, 1}), {}, {}, wide)), grid);
      y = snap(conv(y, real_weights(s, {x.dim(-1), 3, 3, wide}), {}, {.pad_before = {1, 1}, .pad_after = {1, 1}}),
               grid);
      x = snap(s.chance(60) ? x + y : concat({x, y}, -1), grid);
    }
    s.output(x);
    const std::set<std::string> kernels = s.check_exactly_on_cpu();
    expect_no_fallback(kernels);
    EXPECT_FALSE(kernels.contains("pad"));
  });
}

TEST(IntegerKernels, WeightsInBlocks) {
  for_seeds(60, [](Sample& s) {
    const int64_t bits = s.one_of({4, 8});
    const auto [block, depth, columns] =
        std::array<int64_t, 3>{s.one_of({3, 16, 32, 300}), s.pick(1, 230), s.pick(1, 70)};
    const DType dtype = any_byte(s);
    const auto codes = [&](const Shape& shape) {
      const Value wide = cast(s.graph.add_constant(integers(s, dtype, shape)), DType::i32);
      return cast(binary(BinaryKind::floor_div, wide, scalar_like(wide, bits == 4 ? 16 : 1)), dtype);
    };
    const Shape blocks = {ceil_div(depth, block), columns};
    const Coded weights = {codes({depth, columns}),
                           s.constant(blocks, bits == 4 ? 0.02f : 0.001f),
                           codes(s.chance(50) ? blocks : Shape{1, 1}),
                           {block, 1},
                           static_cast<int>(bits)};
    s.output(
        relu(matmul(s.input({s.chance(40) ? 1 : s.pick(2, 30), depth}), weights.decoded()) + s.constant({columns})));
    EXPECT_TRUE(has_kernel(s.check_on_cpu(), text("dense_{}_bit", bits)));
  });
}

}  // namespace
}  // namespace dunnock
