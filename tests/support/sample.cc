#include "support/sample.h"

#include <cmath>

#include "backends/cpu/backend.h"
#include "backends/ref/backend.h"
#include "core/float_mode.h"
#include "eval/evaluate.h"
#include "graph/print.h"
#include "passes/passes.h"
#include "plan/plan.h"

namespace dunnock {
namespace {

struct Setting {
  int threads;
  cpu::Tuning tuning;
  bool share_memory;
};

}  // namespace

Shape Sample::shape(int rank, int64_t largest) {
  Shape result;
  while (result.size() < rank) result.push_back(pick(1, largest));
  return result;
}

Dims Sample::permutation(int rank) {
  Dims order = Dims::iota(rank);
  for (int i = 1; i < rank; ++i) std::swap(order[i], order[pick(0, i)]);
  return order;
}

Tensor Sample::tensor(const Shape& shape, float scale) {
  Tensor result({DType::f32, shape});
  for (float& value : result.values<float>()) value = scale * (static_cast<float>(random_() >> 8) * 0x1p-23f - 1);
  return result;
}

Value Sample::input(const Tensor& tensor) {
  inputs.push_back(tensor);
  return graph.add_input(std::to_string(inputs.size()), tensor.type());
}

Value Sample::weights(const Shape& shape) {
  return constant(shape, std::sqrt(3.0f / static_cast<float>(std::max<int64_t>(shape.product(1, shape.size()), 1))));
}

std::vector<Tensor> Sample::expected() const {
  return evaluate(graph, inputs);
}

Names Sample::optimized_ops() const {
  const std::unique_ptr<Graph> copy = graph.clone();
  optimize(*copy);
  SCOPED_TRACE(to_text(graph) + "became\n" + to_text(*copy));
  const std::vector<Tensor> before = expected();
  const std::vector<Tensor> after = evaluate(*copy, inputs);
  for (size_t i = 0; i < before.size(); ++i) expect_close(after[i], before[i]);
  Names names;
  for (const Node* node : copy->topological_order()) {
    if (node->is_operation()) names.emplace_back(node->op().name());
  }
  std::ranges::sort(names);
  return names;
}

std::set<std::string> Sample::check_on_cpu(double tolerance) const {
  return compare_on_cpu(expected(), tolerance);
}

std::set<std::string> Sample::check_exactly_on_cpu() const {
  const std::unique_ptr<Graph> formed = graph.clone();
  optimize(*formed, false);
  return compare_on_cpu(evaluate(*formed, inputs), 0);
}

std::set<std::string> Sample::compare_on_cpu(const std::vector<Tensor>& wanted, double tolerance) const {
  const std::unique_ptr<Graph> optimized = graph.clone();
  optimize(*optimized);
  SCOPED_TRACE(to_text(graph));
  std::set<std::string> kernels;
  for (const cpu::Simd* simd : cpu::supported_instruction_sets()) {
    std::vector<Tensor> first;
    for (const Setting& setting :
         {Setting{1, {}, false}, Setting{2, {1 << 20, 1}, true}, Setting{3, {2 << 10, 1}, true}}) {
      const std::unique_ptr<Graph> copy = optimized->clone();
      const auto fast = cpu::make_backend(setting.threads, precision, *simd, setting.tuning);
      const auto slow = ref::make_backend();
      Backend* backends[] = {fast.get(), slow.get()};
      const Plan plan(*copy, backends, setting.share_memory);
      SCOPED_TRACE(text("{} on {} threads:\n{}", simd->name, setting.threads, to_text(*copy)));
      for (const KernelRecord& record : plan.records())
        kernels.insert((record.backend == "ref" ? "ref:" : "") + record.kernel);

      const std::vector<Tensor> results(plan.output_types().begin(), plan.output_types().end());
      for (const Tensor& result : results) std::ranges::fill(result.bytes(), std::byte{0xff});
      Workspace workspace;
      RunContext context(setting.threads);
      {
        const RunFloatMode mode;
        plan.run(inputs, results, workspace, context);
      }
      for (size_t i = 0; i < results.size(); ++i)
        expect_close(results[i], (first.empty() ? wanted : first)[i], first.empty() ? tolerance : 0);
      if (first.empty()) first = results;
      if (testing::Test::HasFailure()) return kernels;
    }
  }
  return kernels;
}

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  const std::vector<double> got = to_vector<double>(actual);
  const std::vector<double> wanted = to_vector<double>(expected);
  // Inputs are of unit size, so a result that cancels to nearly nothing still has their rounding errors.
  double largest = 0.1;
  for (const double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerance * largest ||
        (std::isnan(got[i]) && std::isnan(wanted[i])))
      continue;
    FAIL() << text("element {} of {} is {}, not {}", i, actual.type(), got[i], wanted[i]);
  }
}

void expect_values(const Tensor& actual, const std::vector<double>& expected) {
  const std::vector<double> got = to_vector<double>(actual);
  expect_close(Tensor::from({std::ssize(got)}, got), Tensor::from({std::ssize(expected)}, expected), 1e-6);
}

bool for_seeds(int count, const std::function<void(Sample&)>& check) {
  const char* factor = std::getenv("DUNNOCK_SEEDS");
  const double scaled = count * (factor != nullptr ? std::stod(factor) : 1);
  for (uint32_t seed = 0; seed < scaled && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(text("seed {}", seed));
    Sample sample(seed);
    EXPECT_NO_THROW(check(sample)) << to_text(sample.graph);
  }
  return scaled >= count;
}

std::string error_from(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

}  // namespace dunnock
