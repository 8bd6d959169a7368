// Each gradient against finite differences in float64, and its kernels against the reference in float32.
#include <numeric>

#include "backends/ref/backend.h"
#include "core/element.h"
#include "eval/evaluate.h"
#include "ops/constants.h"
#include "ops/control_flow.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "ops/random.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/sequences.h"
#include "passes/autodiff.h"
#include "plan/plan.h"
#include "support/windows.h"

namespace dunnock {
namespace {

using Function = std::function<Value(const Values&)>;

Tensor widened(const Tensor& tensor) {
  return Tensor::from(tensor.shape(), to_vector<double>(tensor));
}

double dot(const Tensor& a, const Tensor& b) {
  return std::inner_product(a.values<double>().begin(), a.values<double>().end(), b.values<double>().begin(), 0.0);
}

// Along a seeded direction for each operand.
void check_by_differences(Sample& s, const std::vector<Shape>& shapes, const Function& function) {
  constexpr double kStep = 1e-6;
  Graph graph;
  Values operands;
  std::vector<Tensor> inputs;
  for (const Shape& shape : shapes)
    operands.push_back(
        graph.add_input(std::to_string(inputs.size()), inputs.emplace_back(widened(s.tensor(shape))).type()));
  const Value y = function(operands);
  const Tensor weights = widened(s.tensor(y.shape()));
  const Value seed = graph.add_constant(weights);
  graph.add_output("y", y);
  const std::unique_ptr<Graph> forward = graph.clone();
  for (const Value gradient : differentiate({&y, 1}, {&seed, 1}, operands))
    graph.add_output(std::to_string(graph.outputs().size()), gradient);
  const std::vector<Tensor> found = evaluate(graph, inputs);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Tensor direction = widened(s.tensor(shapes[i]));
    const auto moved_by = [&](double step) {
      std::vector<Tensor> moved = inputs;
      moved[i] = widened(inputs[i]);
      for (int64_t j = 0; j < direction.elements(); ++j)
        moved[i].values<double>()[j] += step * direction.values<double>()[j];
      return dot(evaluate(*forward, moved)[0], weights);
    };
    const double slope = (moved_by(kStep) - moved_by(-kStep)) / (2 * kStep);
    EXPECT_NEAR(dot(found[i + 1], direction), slope, 1e-6 * (1 + std::abs(slope)))
        << text("operand {} of {}", i, y.producer().op().name());
  }
}

// All operands but the first are parameters.
std::set<std::string> check_kernels(Sample& outer, const std::vector<Shape>& shapes, const Function& function,
                                    double tolerance = 3e-5) {
  Sample s(outer.pick(0, 1000));
  s.precision = outer.precision;
  Values operands;
  for (const Shape& shape : shapes)
    operands.push_back(s.graph.add_input(text("x{}", operands.size()), s.inputs.emplace_back(s.tensor(shape)).type(),
                                         !operands.empty()));
  const Value y = function(operands);
  const Value seed = s.input(y.shape());
  s.output(y);
  for (const Value gradient : differentiate({&y, 1}, {&seed, 1}, operands)) s.output(gradient);
  return s.check_on_cpu(tolerance);
}

std::set<std::string> check(Sample& s, const std::vector<Shape>& shapes, const Function& function) {
  check_by_differences(s, shapes, function);
  return check_kernels(s, shapes, function);
}

void expect_no_fallback(const std::set<std::string>& kernels) {
  for (const std::string& kernel : kernels) EXPECT_FALSE(kernel.starts_with("ref:")) << kernel;
}

Value indices_into(Sample& s, Graph& graph, int64_t count, int64_t length) {
  std::vector<int64_t> indices(count);
  for (int64_t& index : indices) index = s.pick(-length, length - 1);
  return index_vector(graph, indices);
}

TEST(Gradients, OfUnaryFunctions) {
  Sample s;
  for (int number = 0; number <= static_cast<int>(UnaryKind::atanh); ++number) {
    const auto kind = static_cast<UnaryKind>(number);
    if (kind > UnaryKind::abs && kind < UnaryKind::sqrt) continue;
    check(s, {{3, 7}}, [&](const Values& x) {
      return unary(kind, kind <= UnaryKind::abs ? x[0] : x[0] * 0.4 + (kind == UnaryKind::acosh ? 2 : 0.5));
    });
  }
  check(s, {{20}},
        [](const Values& x) { return floor(x[0] * 3) * cast(less(x[0], scalar_like(x[0], 0)), x[0].dtype()) + x[0]; });
}

TEST(Gradients, OfActivations) {
  Sample s;
  const auto relu6 = [](Value x) { return clamp(x, 0, 6); };
  const auto gate = [](Value x) { return hard_sigmoid(x); };
  for (const auto activation : {relu, +relu6, +gate, hard_swish, silu, gelu, gelu_tanh, softplus})
    expect_no_fallback(check(s, {{5, 37}}, [&](const Values& x) { return activation(x[0] * 8); }));
  check(s, {{5, 9}, {9}}, [](const Values& x) { return prelu(x[0], x[1]); });
}

TEST(Gradients, OfBinaryFunctionsWithBroadcasting) {
  Sample s;
  for (int kind = 0; kind <= static_cast<int>(BinaryKind::atan2); ++kind) {
    if (kind == static_cast<int>(BinaryKind::floor_div)) continue;
    check(s, {{2, 1, 9}, {4, 1}},
          [&](const Values& x) { return binary(static_cast<BinaryKind>(kind), x[0] + 2, x[1] + 1.5); });
  }
  check(s, {{4, 9}, {9}}, [](const Values& x) { return select(less(x[0], x[1]), x[0] * x[0], x[1]); });
}

TEST(Gradients, OfMovement) {
  for_seeds(25, [](Sample& s) {
    const Shape shape = {s.pick(2, 4), s.pick(3, 9), s.pick(2, 20)};
    const Dims order = s.permutation(3);
    const auto [step, axis, mode] = std::array<int64_t, 3>{s.one_of({1, 2, -1, -3}), s.pick(0, 2), s.pick(0, 4)};
    check(s, {shape},
          [&](const Values& x) { return broadcast(reshape(transpose(x[0], order), {1, -1}), {3, shape.product()}); });
    check(s, {shape}, [&, step = step, axis = axis](const Values& x) {
      const Values parts = {slice_range(x[0], axis, step > 0 ? 0 : -1, step > 0 ? 99 : -99, step),
                            slice(x[0], axis, 1, 1), slice(x[0], axis, 0, 1), x[0]};
      return concat(parts, axis);
    });
    check(s, {shape, {}}, [mode = mode](const Values& x) {
      return pad(x[0], {0, 2, 1}, {1, 0, 1}, static_cast<PadMode>(mode), x[1]) + x[1];
    });
    const int64_t count = s.pick(1, 6);
    check(s, {shape}, [&, axis = axis](const Values& x) {
      return gather(x[0], indices_into(s, x[0].graph(), count, shape[axis]), axis);
    });
  });
}

TEST(Gradients, OfComputedIndicesAndScatters) {
  Sample s;
  check(s, {{4, 9}}, [](const Values& x) { return top_k(x[0], 3, 1)[0]; });
  for (const Combine combine :
       {Combine(), Combine(BinaryKind::add), Combine(BinaryKind::mul), Combine(BinaryKind::max)}) {
    check(s, {{6, 5}, {3, 5}}, [&](const Values& x) {
      return scatter_nd(x[0], unsqueeze(index_vector(x[0].graph(), Dims{4, 0, combine ? 4 : 2}), 1), x[1], combine);
    });
  }
}

TEST(Gradients, OfResizingAndRegions) {
  for_seeds(12, [](Sample& s) {
    const Shape shape = {2, s.pick(2, 7), s.pick(2, 7), s.pick(1, 20)};
    const auto at = [](int64_t i) { return 0.6 * static_cast<double>(i) - 0.3; };
    const Taps rows = filter_taps(shape[1], s.pick(1, 12), at, {.cubic = s.chance(50)});
    const Taps columns = nearest_taps(shape[2], s.pick(1, 12), [](int64_t i) { return i / 2; });
    expect_no_fallback(check(s, {shape}, [&](const Values& x) { return resize(x[0], {{1, rows}, {2, columns}}); }));
    const bool takes_max = s.chance(50);
    check(s, {shape}, [&](const Values& x) {
      const Value regions =
          cast(x[0].graph().add_constant(Tensor::from<float>({2, 4}, {0.3f, 0.2f, 1.7f, 1.1f, 0, 0.6f, 1, 1.3f})),
               x[0].dtype());
      return apply<RoiAlign>({2, 2, 2, takes_max}, {x[0], regions, index_vector(x[0].graph(), Dims{1, 0})});
    });
  });
}

TEST(Gradients, OfReductions) {
  Sample s;
  for (int kind = 0; kind <= static_cast<int>(ReduceKind::product); ++kind)
    check(s, {{3, 4, 2}}, [&](const Values& x) { return reduce(static_cast<ReduceKind>(kind), x[0], {0, 2}); });
  for (const CumulativeKind kind : {CumulativeKind::sum, CumulativeKind::product, CumulativeKind::log_sum_exp})
    check(s, {{3, 5}}, [&](const Values& x) { return cumulative(kind, x[0], 1); });
}

TEST(Gradients, OfProductsWithZeros) {
  Sample s;
  const Value x = s.input(Tensor::from<float>({2, 3}, {2, 0, 5, 0, 3, 0}));
  for (const Value y : {reduce(ReduceKind::product, x, {1}), cumulative(CumulativeKind::product, x, 1)}) {
    const Value seed = scalar_like(y, 1);
    s.output(differentiate({&y, 1}, {&seed, 1}, {&x, 1})[0]);
  }
  expect_values(s.expected()[0], {0, 10, 0, 0, 0, 0});
  expect_values(s.expected()[1], {1, 12, 0, 4, 0, 0});
}

TEST(Gradients, OfNorms) {
  for_seeds(12, [](Sample& s) {
    const Shape shape = {s.pick(2, 3), s.one_of({5, 900}), s.pick(3, 50)};
    const Shape vector = {shape.back()};
    check(s, {shape.with(1, 5)},
          [](const Values& x) { return softmax(x[0], 1) + log_softmax(x[0]) + standardize(x[0], {1}, 0.1f); });
    expect_no_fallback(check(s, {shape.with(1, 5), vector, vector},
                             [](const Values& x) { return layer_norm(x[0], x[1], x[2]) + rms_norm(x[0], x[2]); }));
    expect_no_fallback(check(s, {shape, vector, vector}, [](const Values& x) {
      const Value input = x[0] + 3;
      const Values moments = add_node(std::make_shared<Moments>(MomentsAttributes()), {input}).outputs();
      return channel_affine(input, moments[0], x[1] / sqrt(moments[1] + 1e-5), x[2]);
    }));
  });
}

TEST(Gradients, OfProducts) {
  for_seeds(15, [](Sample& s) {
    const auto [rows, depth, columns] = std::array<int64_t, 3>{s.one_of({1, 7, 600}), s.pick(1, 70), s.pick(1, 70)};
    expect_no_fallback(check(s, {{2, rows, depth}, {columns, depth}, {columns}},
                             [](const Values& x) { return dense(x[0], x[1], x[2]); }));
    expect_no_fallback(check(s, {{rows, depth}, {depth, columns}}, [](const Values& x) { return matmul(x[0], x[1]); }));
    check(s, {{2, 1, 3, depth}, {3, depth, columns}}, [](const Values& x) { return matmul(x[0], x[1]); });
  });
}

TEST(Gradients, OfTiedWeights) {
  Sample s;
  check(s, {{3, 20}, {20, 20}}, [](const Values& x) {
    Value h = x[0];
    for (int round = 0; round < 4; ++round) h = tanh(dense(h, x[1]) * 0.3);
    return h + reduce_sum(x[1], {0});
  });
}

Shape image_for(Sample& s, const Window& window, int64_t channels) {
  Shape shape = {s.pick(1, 3)};
  for (int axis = 0; axis < window.size.size(); ++axis)
    shape.push_back(WindowAxis(window, axis).extent() + s.pick(0, window.size.size() > 2 ? 2 : 6));
  return shape + Dims{channels};
}

TEST(Gradients, OfConvolutions) {
  for_seeds(50, [](Sample& s) {
    const Window window = random_window(s, s.one_of({1, 2, 2, 2, 3}), 3);
    const int64_t groups = s.one_of({1, 1, 1, 2});
    const Shape weights = Dims{groups * s.pick(1, 18)} + window.size + Dims{s.pick(1, window.size.size() > 2 ? 2 : 18)};
    const auto layer = s.chance(70) ? conv : conv_transpose;
    Window own = window;
    if (layer == conv_transpose) own.pad_after[0] = -1;
    check(s, {image_for(s, window, groups * weights.back()), weights, {weights[0]}},
          [&](const Values& x) { return layer(x[0], x[1], x[2], own, groups); });
  });
}

TEST(Gradients, OfDepthwiseConvolutions) {
  for_seeds(40, [](Sample& s) {
    const int64_t size = s.one_of({2, 3, 3, 5});
    const int64_t stride = s.pick(1, 2);
    const Window window =
        s.chance(30) ? random_window(s, s.pick(1, 2), 4)
                     : completed({{size, size}, {stride, stride}, {}, {1, s.pick(0, 1)}, {1, 1}}, {1, 9, 9, 1});
    const int64_t channels = s.one_of({4, 8, 19, 40});
    expect_no_fallback(check(s, {image_for(s, window, channels), Dims{channels} + window.size + Dims{1}, {channels}},
                             [&](const Values& x) { return relu(conv(x[0], x[1], x[2], window, channels)); }));
  });
}

TEST(Gradients, OfWideConvolutionsWithStoredLayouts) {
  std::set<std::string> all;
  for_seeds(6, [&](Sample& s) {
    const auto [inputs, outputs] = std::array<int64_t, 2>{s.pick(30, 52), s.pick(30, 70)};
    s.precision = s.chance(25) ? DType::bf16 : DType::f32;
    const Shape image = {s.pick(2, 5), s.pick(7, 17), s.pick(7, 15), inputs};
    all.merge(check_kernels(
        s, {image, {3, 3, inputs, outputs}, {outputs}},
        [](const Values& x) {
          return conv(x[0], move_axis(x[1], -1, 0), x[2], {.pad_before = {1, 1}, .pad_after = {1, 1}});
        },
        s.precision == DType::f32 ? 3e-5 : 5e-2));
  });
  EXPECT_TRUE(all.contains("winograd_weight_gradient"));
  EXPECT_FALSE(all.contains("copy"));
}

// With the smallest cache of check_on_cpu(), these images are streamed, and the clamp's gradient is a gate.
TEST(Gradients, OfNarrowPointwiseChains) {
  for_seeds(6, [](Sample& s) {
    const auto [inputs, middle] = std::array<int64_t, 2>{s.pick(3, 5), s.pick(4, 16)};
    const Shape image = {2, s.pick(15, 19), s.pick(15, 31), inputs};
    expect_no_fallback(check_kernels(s, {image, {middle, 1, 1, inputs}, {inputs, 1, 1, middle}}, [](const Values& x) {
      return conv(clamp(conv(x[0], x[1]), 0, 0.5), x[2]) + x[0];
    }));
  });
}

TEST(Gradients, OfPools) {
  for_seeds(40, [](Sample& s) {
    const Window window = random_window(s, s.one_of({1, 2, 2, 3}), 3);
    const auto kind = static_cast<PoolKind>(s.one_of({0, 0, 1, 2, 3}));
    const bool rounds_up = s.chance(30);
    Window own = window;
    if (kind == PoolKind::max) own.dilation = {};  // So that no window lies wholly in the padding.
    check(s, {image_for(s, window, s.pick(1, 20))}, [&](const Values& x) { return pool(kind, x[0], own, rounds_up); });
  });
}

TEST(Gradients, OfAttention) {
  for_seeds(10, [](Sample& s) {
    const auto [heads, queries, keys] = std::array<int64_t, 3>{s.pick(1, 2), s.one_of({1, 9, 80}), s.pick(1, 20)};
    const int64_t size = heads * s.pick(1, 18);
    const Tensor mask = s.tensor({2, 1, 1, keys}, 3);
    std::vector<Shape> shapes = {{2, queries, size}, {2, keys, size}, {2, keys, heads * s.pick(1, 18)}};
    if (s.chance(30)) shapes.push_back({heads, queries, keys});
    expect_no_fallback(check(s, shapes, [&, heads = heads](const Values& x) {
      return attention(x[0], x[1], x[2], heads, 0.5f,
                       x.size() > 3 ? x[3] : cast(x[0].graph().add_constant(mask), x[0].dtype())) +
             reduce_sum(x[0] + reduce_sum(x[1], {1}), {2});
    }));
  });
}

TEST(Gradients, OfAnLstm) {
  for_seeds(8, [](Sample& s) {
    const auto [steps, batch, units] = std::array<int64_t, 3>{s.pick(1, 5), s.pick(1, 7), s.pick(1, 35)};
    const bool shows_cells = s.chance(50);
    expect_no_fallback(
        check(s, {{batch, steps, 4 * units}, {4 * units, units}, {batch, units}, {batch, units}}, [&](const Values& x) {
          Node& all = add_node(std::make_shared<Lstm>(LstmAttributes{INFINITY}), x);
          return shows_cells ? all.output(0) + all.output(1) : all.output(0);
        }));
  });
}

TEST(Gradients, OfBranches) {
  for (const float condition : {0.0f, 1.0f}) {
    Sample s;
    const auto branch = [](Value (*function)(Value)) {
      auto body = std::make_shared<Graph>();
      body->add_output("y", function(body->add_input("x", {DType::f32, {2}})));
      return body;
    };
    const Value x = s.input(Tensor::from<float>({2}, {-3, 4}));
    const Value y = add_node(std::make_shared<If>(branch(square), branch(abs)),
                             {cast(s.input(Tensor::from<float>({}, {condition})), DType::boolean), x, x})
                        .output();
    const Value seed = scalar_like(y, 1);
    s.output(differentiate({&y, 1}, {&seed, 1}, {&x, 1})[0]);
    const auto backend = ref::make_backend();
    Backend* backends[] = {backend.get()};
    const Tensor found(x.type());
    Workspace workspace;
    RunContext context(1);
    Plan(s.graph, backends).run(s.inputs, {&found, 1}, workspace, context);
    expect_values(found, condition > 0 ? std::vector{-6.0, 8.0} : std::vector{-1.0, 1.0});
  }
}

TEST(Gradients, PassRoundingAndStopWhereTheGridEnds) {
  Sample s;
  const Value x = s.input(Tensor::from<float>({4}, {-70, 0.3f, 63, 70}));
  const Grid grid = Grid::of(DType::i8, 0.5f);
  for (const Value y : {snap(x, grid), apply<Snap>(grid, {x})}) {
    const Value seed = scalar_like(x, 1);
    s.output(differentiate({&y, 1}, {&seed, 1}, {&x, 1})[0]);
    expect_values(s.expected().back(), {0, 1, 1, 0});
  }
}

TEST(Gradients, StopAtTheFirstSource) {
  Sample s;
  const Value weights = s.input({4, 4});
  const Value y = dense(gelu(dense(s.input({2, 4}), s.constant({4, 4}))), weights);
  const Value seed = s.input(y.shape());
  s.output(differentiate({&y, 1}, {&seed, 1}, {&weights, 1})[0]);
  EXPECT_EQ(s.optimized_ops(), (Names{"gelu", "matmul", "weight_gradient"}));
}

TEST(Kernels, RandomNumbersHaveTheReferenceBits) {
  Sample s;
  s.output(apply<Random>({7, {3, 1001}, false}, {s.input(Tensor::from<int64_t>({}, {5}))}));
  EXPECT_TRUE(s.check_on_cpu(0).contains("random"));
  const std::vector<double> values = to_vector<double>(s.expected()[0]);
  EXPECT_NEAR(std::reduce(values.begin(), values.end()) / 3003, 0.5, 0.02);
}

}  // namespace
}  // namespace dunnock
