// The core checks a backend's answer before it applies it.
#include "backends/ref/backend.h"
#include "graph/print.h"
#include "ops/elementwise.h"
#include "plan/plan.h"
#include "support/sample.h"

namespace dunnock {
namespace {

// Answers as it is told to, and compiles like the reference.
struct ScriptedBackend final : Backend {
  explicit ScriptedBackend(std::function<Answer(const Nodes&)> script) : script(std::move(script)) {}
  std::string_view name() const override { return "mock"; }
  bool has_kernel_for(const Node&) const override { return false; }
  Answer take(const Subgraph& offered, const Terms&) override { return script(offered.nodes()); }
  KernelPtr compile(const Node& node) override { return ref::make_backend()->compile(node); }

  std::function<Answer(const Nodes&)> script;
};

class Contract : public testing::Test {
 protected:
  // The offered nodes are abs, neg and add, in this order.
  Contract() {
    const Value magnitude = abs(s.input(Tensor::from<float>({1}, {2})));
    s.output(magnitude + -magnitude);
  }

  // Returns "backend:kernel" for each step.
  Names run(const std::function<Answer(const Nodes&)>& script, bool with_fallback = true) {
    ScriptedBackend mock(script);
    const auto reference = ref::make_backend();
    Backend* backends[] = {&mock, reference.get()};
    const Plan plan(s.graph, std::span(backends).first(with_fallback ? 2 : 1));
    Workspace workspace;
    RunContext context(1);
    plan.run(s.inputs, {&result, 1}, workspace, context);
    Names steps;
    for (const KernelRecord& record : plan.records()) steps.push_back(record.backend + ":" + record.kernel);
    return steps;
  }

  static Answer replacing(Nodes nodes, Nodes untouched, const std::function<Values(Values)>& build) {
    std::unique_ptr<Graph> graph = Subgraph(nodes).start_replacement();
    Values inputs;
    for (const Node* input : graph->inputs()) inputs.push_back(input->output());
    for (const Value value : build(inputs)) graph->add_output(std::to_string(graph->outputs().size()), value);
    Answer answer = {.untouched = std::move(untouched)};
    answer.substituted.push_back({std::move(nodes), std::move(graph)});
    return answer;
  }

  Sample s;
  Tensor result = Tensor({DType::f32, {1}});
};

TEST_F(Contract, OnlyFailedNodesMoveOn) {
  const auto script = [](const Nodes& n) { return Answer{.untouched = {n[0], n[2]}, .failed = {{n[1], "no sign"}}}; };
  EXPECT_EQ(run(script), (Names{"mock:abs", "ref:neg", "mock:add"}));
  expect_values(result, {0});
}

TEST_F(Contract, WithNoFallbackAFailureGivesItsReason) {
  const auto script = [](const Nodes& n) { return Answer{.untouched = {n[0], n[2]}, .failed = {{n[1], "no sign"}}}; };
  EXPECT_ERROR(run(script, false), "backend 'mock': no sign");
}

TEST_F(Contract, SubstitutionsAndDeletionsAreApplied) {
  const auto script = [](const Nodes& n) {
    Answer answer = replacing({n[1], n[2]}, {}, [](Values in) { return Values{in[0] * 5}; });
    answer.deleted = {n[0]};
    return answer;
  };
  EXPECT_EQ(run(script), Names{"mock:mul"});
  expect_values(result, {10});
}

TEST_F(Contract, EveryNodeIsAnsweredForExactlyOnce) {
  EXPECT_ERROR(run([](const Nodes& n) { return Answer{.untouched = {n[0], n[1]}}; }),
               "backend 'mock': it gave no answer for add");
  EXPECT_ERROR(run([](const Nodes& n) { return Answer{.deleted = {n[1]}, .untouched = n}; }), "answered twice for neg");
  EXPECT_ERROR(run([&](const Nodes&) { return Answer{.untouched = s.graph.inputs()}; }), "which it was not offered");
  EXPECT_EQ(s.graph.topological_order().size(), 5);
}

TEST_F(Contract, AReplacementKeepsTheBoundaryTypes) {
  const auto script = [](const Nodes& n) {
    return replacing(n, {}, [](Values in) { return Values{cast(in[0], DType::i32)}; });
  };
  const std::string before = to_text(s.graph);
  EXPECT_ERROR(run(script), "maps (float32[1]) to (int32[1])");
  EXPECT_EQ(to_text(s.graph), before);
}

TEST_F(Contract, ASubstitutionMayNotMakeACycle) {
  const auto script = [](const Nodes& n) {
    return replacing({n[0], n[2]}, {n[1]}, [](Values in) { return Values(2, in[0] + in[1]); });
  };
  EXPECT_ERROR(run(script), "make a cycle");
}

}  // namespace
}  // namespace dunnock
