// One plan over several backends: placement, fallback, kinds of memory and edges.
#include <sys/mman.h>
#include <unistd.h>

#include "dunnock/builder.h"
#include "graph/print.h"
#include "passes/passes.h"
#include "plan/plan.h"
#include "plan/screening.h"
#include "plan/weight_store.h"
#include "runtime/backend_list.h"
#include "support/mock_backends.h"
#include "support/networks.h"

namespace dunnock {
namespace {

Value named(Value value, std::string_view name) {
  value.producer().origins = {name};
  return value;
}

// Plans the sample's graph as it is, and checks two runs against the reference.
struct Split {
  Split(Sample& s, const SessionOptions& options, bool shares_memory = true) : backends(options, 2) {
    const std::vector<Tensor> expected = s.expected();
    WeightStore store;
    store.is_dry = true;
    for (const EdgeRecord& edge :
         std::vector(Plan(*s.graph.clone(), backends.all(), {store, {}, options.placements}).edges()))
      edges.push_back(edge.strategy);
    store.is_dry = false;
    const Plan plan(s.graph, backends.all(), {store, {}, options.placements}, shares_memory);
    SCOPED_TRACE(to_text(s.graph));
    Workspace workspace;
    for (int run = 0; run < 2; ++run) {
      const std::vector<Tensor> results(plan.output_types().begin(), plan.output_types().end());
      RunContext context(2);
      plan.run(s.inputs, results, workspace, context);
      for (size_t i = 0; i < results.size(); ++i) expect_close(results[i], expected[i], 5e-5);
    }
    for (const KernelRecord& record : plan.records()) {
      steps.push_back(record.backend + ":" + record.kernel);
      if (!record.fallback_reason.empty()) reasons.push_back(record.fallback_reason);
    }
  }

  BackendList backends;
  Names edges;
  Names steps;
  Names reasons;
};

class Splitting : public testing::Test {
 protected:
  mock::Script script;
  Sample s;
  Placements by_name = {{"a*", "a"}, {"b*", "b"}, {"c*", "c"}, {"d*", "d"}};
};

TEST_F(Splitting, EdgesAreDirectExportedOrCopied) {
  Value x = s.input({2, 5});
  for (const char* name : {"a", "b", "c", "d"}) x = named(softmax(x), name);
  s.output(x);
  const Split split(s, {.placements = by_name});
  EXPECT_EQ(split.edges, (Names{"direct", "direct", "copy", "export", "direct"}));
  EXPECT_EQ(split.steps,
            (Names{"a:softmax", "b:softmax", "core:copy", "c:softmax", "core:import", "d:softmax", "core:bind"}));
}

TEST_F(Splitting, ReadersInOneKindShareOneCopy) {
  const Value x = named(abs(s.input({4})), "c");
  for (const Value y : {named(-x, "a1"), named(exp(x), "a2"), named(tanh(x), "b")}) s.output(y);
  EXPECT_EQ(std::ranges::count(Split(s, {.placements = by_name}).steps, "core:copy"), 1);
}

TEST_F(Splitting, ALateFailureFallsBackWithItsReason) {
  script.fails = [](auto, const Node& node) { return node.op().name() == "exp"; };
  s.output(abs(exp(-s.input({4}))));
  const Split split(s, {.backends = {"b", "cpu"}});
  EXPECT_EQ(split.steps, (Names{"b:neg", "core:import", "cpu:exp", "core:import", "b:abs", "core:bind"}));
  EXPECT_EQ(split.reasons, Names{"backend 'b': it failed late"});
}

TEST_F(Splitting, StrictForbidsFallback) {
  script.refuses = [](auto, const Node& node) { return node.op().name() == "exp"; };
  s.output(named(exp(s.input({4})), "the node"));
  EXPECT_ERROR(Split(s, {.backends = {"a", "cpu"}, .strict = true}),
               "may run node 'the node': backend 'a': it lacks the op");
}

TEST_F(Splitting, ACompositeGoesInPartsOnlyIfAllOfThemDo) {
  script.refuses = [](auto, const Node& node) { return node.op().is_composite() || node.op().name() == "erf"; };
  s.output(gelu(silu(s.input({4}))));
  EXPECT_EQ(Split(s, {.backends = {"c", "cpu"}}).steps,
            (Names{"c:sigmoid", "c:mul", "core:copy", "cpu:gelu", "core:bind"}));
}

TEST_F(Splitting, ASmallIslandStaysWithItsNeighbours) {
  script.crossing_seconds = 20e-6;
  script.refuses = [](auto, const Node& node) { return node.op().name() == "softmax" || node.op().name() == "exp"; };
  s.output(softmax(abs(softmax(dense(s.input({32, 256}), s.weights({256, 256}))))));
  const Split split(s, {.backends = {"c", "cpu"}});
  EXPECT_EQ(split.steps, (Names{"c:matmul", "core:copy", "cpu:softmax", "cpu:abs", "cpu:softmax", "core:bind"}));
  EXPECT_EQ(split.reasons.at(1), "backend 'c': its island is too small to repay the transfers");
}

// Merging both {P, X} and {A, B, M} would make a cycle, though neither does alone.
TEST_F(Splitting, PartitionsAreAcyclicTogether) {
  script.merges_partitions = true;
  script.refuses = [](auto, const Node& node) { return node.op().name() == "tanh"; };
  const Value p = abs(s.input({3}));
  const Value a = exp(s.input({3}));
  s.output(a * -tanh(p));
  s.output(p + tanh(tanh(tanh(tanh(a)))));
  const Names steps = Split(s, {.backends = {"c", "cpu"}}).steps;
  EXPECT_EQ(std::ranges::count_if(steps, [](const std::string& step) { return step.starts_with("c:"); }), 4);
}

TEST_F(Splitting, ABadAnswerLeavesTheGraphAsItWas) {
  using Claims = std::vector<plugin::Claim>;
  const Value x = abs(s.input({3}));
  s.output(x + reduce_sum(x, {0}));
  const std::string before = to_text(s.graph);
  const auto merge_ends = [](Claims& c) {
    c[2].nodes.insert(c[2].nodes.begin(), c[0].nodes[0]);
    c[2].inputs[0] = c[0].inputs[0];
    c[2].outputs.push_back(c[0].outputs[0]);
    c.erase(c.begin());
  };
  const std::pair<std::function<void(Claims&)>, const char*> cases[] = {
      {[](Claims& c) { c.pop_back(); }, "backend 'a': it gave no answer for add"},
      {[](Claims& c) { c.push_back(c[0]); }, "it answered twice for abs"},
      {[](Claims& c) { c[1].outputs = c[0].outputs; }, "gives what is not a result of its nodes"},
      {[](Claims& c) { c[2].inputs.pop_back(); }, "leaves out an input"},
      {merge_ends, "make a cycle"}};
  for (const auto& [edit, message] : cases) {
    script.edit_claims = edit;
    const BackendList backends({.backends = {"a"}}, 1);
    EXPECT_ERROR(Plan(s.graph, backends.all()), message);
    EXPECT_EQ(to_text(s.graph), before);
  }
}

TEST(RandomPlacement, GivesTheResultsOfTheReference) {
  for_seeds(400, [](Sample& s) {
    mock::Script script;
    add_random_network(s);
    if (s.chance(70)) optimize(s.graph);
    static const Names kNames = {"a", "b", "c", "d", "cpu", "ref"};
    SessionOptions options = {.backends = {}};
    for (const int64_t i : s.permutation(5).range(0, static_cast<int>(s.pick(1, 5))))
      options.backends.push_back(kNames[i]);
    for (const std::string& name : kNames) options.placements.emplace_back(name, name);
    for (Node* node : s.graph.topological_order()) {
      if (s.chance(20)) node->origins = {kNames[s.pick(0, 5)]};
    }
    const auto seeded = [](int64_t salt, uint64_t percent) {
      return [=](std::string_view backend, const Node& node) {
        return Digest{}.then(salt, backend, node.op().identity(), node.output().shape()).low % 100 < percent;
      };
    };
    script.refuses = seeded(s.pick(0, 999), s.pick(0, 60));
    script.fails = seeded(s.pick(0, 999), s.pick(0, 20));
    script.merges_partitions = s.chance(50);
    script.crossing_seconds = s.chance(30) ? 1e-7 : 0;
    EXPECT_FALSE(Split(s, options, s.chance(80)).steps.empty());
  });
}

class Bindings : public Splitting {
 protected:
  static Session open(const SessionOptions& options) {
    Builder builder;
    builder.output("y", abs(builder.input("x", {2})) + 1);
    return Session(builder.model(), options);
  }

  std::array<float, 4> floats = {-1, -2, 0, 0};
  mock::Buffer buffer = {"c", reinterpret_cast<std::byte*>(floats.data())};
  TensorType type = {DType::f32, {2}};
  Binding input = DeviceTensor{type, "c", &buffer};
  Binding output = DeviceTensor{type, "c", &buffer, 8};
};

TEST_F(Bindings, ABackendsOwnBuffersAreNotCopied) {
  const Session session = open({.backends = {"c"}});
  script.copied_bytes = 0;
  session.run_bound({&input, 1}, {&output, 1});
  EXPECT_EQ(floats, (std::array<float, 4>{-1, -2, 2, 3}));
  EXPECT_EQ(script.copied_bytes, 0);
  EXPECT_ERROR(session.run_bound({&input, 1}, {&input, 1}), "bound output 0: it shares memory");
  EXPECT_ERROR(open({}).run_bound({&input, 1}, {&output, 1}),
               "no backend of the session has a kind of memory named 'c'");
}

TEST_F(Bindings, BuffersOfAnotherKindAreStaged) {
  open({.backends = {"cpu", "c"}}).run_bound({&input, 1}, {&output, 1});
  EXPECT_EQ(floats, (std::array<float, 4>{-1, -2, 2, 3}));
}

TEST_F(Bindings, AMappedFileIsImported) {
  const int file = memfd_create("frame", 0);
  ASSERT_EQ(write(file, floats.data(), sizeof(floats)), sizeof(floats));
  const Session session = open({.backends = {"b"}});
  script.copied_bytes = 0;
  const Tensor tensors[] = {map_tensor(type, file), map_tensor(type, file, 8)};
  session.run({tensors, 1}, {tensors + 1, 1});
  ASSERT_EQ(pread(file, floats.data(), sizeof(floats), 0), sizeof(floats));
  EXPECT_EQ(floats, (std::array<float, 4>{-1, -2, 2, 3}));
  EXPECT_EQ(script.copied_bytes, 0);
  EXPECT_ERROR(map_tensor(type, file, 12), "has 16 bytes, which cannot hold float32[2] at offset 12");
  close(file);
}

TEST_F(Bindings, FullDeviceMemoryIsAnErrorThatTheSessionSurvives) {
  const Session session = open({.backends = {"c"}});
  const Tensor x(type, floats.data());
  script.memory_limit = 4;
  EXPECT_ERROR(session.run({x}), "backend 'c': cannot allocate 64 bytes of its memory: it is full");
  script.memory_limit = INT64_MAX;
  expect_values(session.run({x})[0], {2, 3});
}

TEST(Plugins, OneOfAnotherVersionIsRefused) {
  EXPECT_ERROR(add_plugin({DNK_PLUGIN_VERSION + 1}),
               "built for version 2 of the plug-in interface, but this Dunnock has version 1");
}

}  // namespace
}  // namespace dunnock
