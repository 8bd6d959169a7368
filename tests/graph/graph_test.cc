#include "formats/lowering.h"
#include "graph/print.h"
#include "graph/subgraph.h"
#include "ops/elementwise.h"
#include "passes/passes.h"
#include "support/sample.h"

namespace dunnock {
namespace {

class GraphTest : public testing::Test {
 protected:
  // The outputs are x * x and x * x + x, with x = 3.
  GraphTest() {
    s.output(squared);
    s.output(sum);
  }

  std::vector<double> results() const {
    std::vector<double> values;
    for (const Tensor& tensor : s.expected()) values.push_back(tensor.values<float>()[0]);
    return values;
  }

  Sample s;
  Value x = s.input(Tensor::from<float>({1}, {3}));
  Value squared = x * x;
  Value sum = squared + x;
};

TEST_F(GraphTest, RedirectingChangesOneReader) {
  s.graph.redirect({&sum.producer(), 0}, -squared);
  EXPECT_EQ(results(), (std::vector<double>{9, -6}));
}

TEST_F(GraphTest, ReplacingChangesEveryReaderAndKeepsTypes) {
  s.graph.replace(squared, -x);
  EXPECT_EQ(results(), (std::vector<double>{-3, 0}));
  EXPECT_ERROR(s.graph.replace(sum, cast(x, DType::i32)), "cannot stand in for");
}

TEST_F(GraphTest, ANodeThatIsReadCannotBeErased) {
  EXPECT_ERROR(s.graph.erase(sum.producer()), "while its result is read");
  s.graph.erase(*s.graph.outputs()[1]);
  s.graph.erase(sum.producer());
  EXPECT_EQ(results(), std::vector<double>{9});
  EXPECT_EQ(uses_of(x).size(), 2);
}

TEST_F(GraphTest, OrderPutsProducersFirstEvenIfTheyAreNewer) {
  const Node& late = (-x).producer();
  s.graph.redirect({&squared.producer(), 0}, late.output());
  const Nodes order = s.graph.topological_order();
  EXPECT_LT(std::ranges::find(order, &late), std::ranges::find(order, &squared.producer()));
  EXPECT_EQ(order.size(), 6);
}

TEST_F(GraphTest, NamesAreUnique) {
  EXPECT_ERROR(s.graph.add_input("1", x.type()), "two inputs are named '1'");
  EXPECT_ERROR(s.graph.add_output("0", x), "two outputs are named '0'");
}

TEST_F(GraphTest, ValuesOfAnotherGraphAreRefused) {
  Sample other;
  EXPECT_ERROR(x + other.input({1}), "not in this graph");
}

TEST_F(GraphTest, ACopyIsIndependent) {
  const std::unique_ptr<Graph> copy = s.graph.clone();
  const std::string before = to_text(*copy);
  s.graph.replace(squared, -x);
  EXPECT_EQ(to_text(*copy), before);
  EXPECT_NE(to_text(s.graph), before);
}

TEST_F(GraphTest, SubstitutionKeepsTheBoundaryAndTheNames) {
  squared.producer().origins = {"square"};
  sum.producer().origins = {"add"};
  const Subgraph part({&squared.producer(), &sum.producer()});
  ASSERT_EQ(part.inputs(), Values{x});
  ASSERT_EQ(part.outputs(), (Values{squared, sum}));
  const std::unique_ptr<Graph> replacement = part.start_replacement();
  const Value in = replacement->inputs()[0]->output();
  replacement->add_output("a", in);
  EXPECT_ERROR(substitute(part, *replacement), "a replacement maps");
  replacement->add_output("b", -in);
  const Nodes added = substitute(part, *replacement);
  EXPECT_EQ(results(), (std::vector<double>{3, -3}));
  EXPECT_EQ(added.at(0)->origins, (Origins{"square", "add"}));
}

TEST_F(GraphTest, ObserversSeeAdditionsAndErasuresWhileTheyLive) {
  struct Log final : GraphObserver {
    using GraphObserver::GraphObserver;
    void on_added(Node& node) override { events.push_back(text("+{}", node.op().name())); }
    void on_erased(Node& node) override { events.push_back(text("-{}", node.op().name())); }
    Names events;
  };
  {
    Log log(s.graph);
    s.graph.erase_if_unused(exp(-x).producer());
    EXPECT_EQ(log.events, (Names{"+neg", "+exp", "-exp", "-neg"}));
  }
  EXPECT_TRUE(exp(x));
}

TEST_F(GraphTest, TextAndDotShowNamesAsText) {
  sum.producer().origins = {"a\"]; x [b=\\N&lt;\n"};
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "%2: float32[1] = add(%1, %0)", to_text(s.graph));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, R"(label="add\na\"]; x [b=\\N&amp;lt; ", fillcolor)", to_dot(s.graph));
}

TEST(Origins, SurviveFusion) {
  Sample s;
  Lowering lowering(s.graph);
  lowering.set_origin("conv");
  const Value y = conv(s.input({1, 4, 4, 2}), s.weights({3, 1, 1, 2}));
  lowering.set_origin("norm");
  s.output(y * s.constant({3}) + s.constant({3}));
  lowering.set_origin({});
  optimize(s.graph);
  EXPECT_EQ(s.graph.outputs()[0]->input(0).producer().origins, (Origins{"conv", "norm"}));
}

}  // namespace
}  // namespace dunnock
