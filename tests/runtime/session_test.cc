#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <thread>

#include "dunnock/dunnock.hpp"
#include "support/allocations.h"
#include "support/sample.h"

namespace dunnock {
namespace {

class SessionTest : public testing::Test {
 protected:
  Model network() {
    Builder b;
    const auto weights = [&](const Shape& shape) { return b.constant(s.tensor(shape, 0.1f)); };
    const Value image = relu(conv(b.input("image", {1, 18, 18, 16}), weights({32, 3, 3, 16}), weights({32})));
    const Value tokens = layer_norm(reshape(max_pool(image, {{2, 2}, {2, 2}}), {1, 64, 32}));
    const Value mixed = attention(tokens, tokens, tokens, 2, 0.25f);
    b.output("scores", softmax(dense(reduce_mean(mixed, {1}), weights({10, 32}))), Shape{1, 1, 10});
    return b.model();
  }

  Sample s;
  Model model = network();
  std::vector<Tensor> inputs = {s.tensor({1, 18, 18, 16})};
};

TEST_F(SessionTest, BackendsAgree) {
  const Session reference(model, {.backends = {"ref"}, .optimize = false});
  expect_close(Session(model, {.strict = true}).run(inputs)[0], reference.run(inputs)[0]);
}

#ifndef DUNNOCK_SANITIZE
TEST_F(SessionTest, ASteadyRunWithBoundBuffersAllocatesNothing) {
  for (const char* backend : {"cpu", "ref"}) {
    const Session session(model, {.threads = 2, .backends = {backend}});
    std::array<float, 10> scores{};
    const std::vector<Tensor> outputs = {Tensor({DType::f32, {1, 1, 10}}, scores.data())};
    const int64_t before_first = allocations;
    session.run(inputs, outputs);
    const int64_t before = allocations;
    session.run(inputs, outputs);
    EXPECT_EQ(allocations, before);
    EXPECT_GT(before, before_first);
    expect_close(outputs[0], session.run(inputs)[0], 0);
  }
}
#endif

TEST_F(SessionTest, BoundOutputsAreChecked) {
  const Session session(model);
  EXPECT_ERROR(session.run(inputs, std::vector{s.tensor({10})}),
               "output 'scores' is float32[1,1,10], but the bound tensor is float32[10]");
  EXPECT_ERROR(session.run(inputs, std::vector{Tensor({DType::f32, {1, 1, 10}}, inputs[0].data())}), "shares memory");
}

TEST_F(SessionTest, WrongInputsAreNamed) {
  const Session session(model);
  EXPECT_ERROR(session.run({}), "takes 1 input(s), 'image', but got 0");
  EXPECT_ERROR(session.run({s.tensor({1, 16, 18, 18})}),
               "input 'image' has the wrong shape: it takes float32[1,18,18,16]");
  EXPECT_ERROR(session.run({Tensor::zeros({DType::u8, {1, 18, 18, 16}})}), "input 'image' has the wrong type");
  EXPECT_ERROR(session.input_index("x"), "no input named 'x'; the inputs are 'image'");
}

TEST_F(SessionTest, WrongOptionsAreNamed) {
  EXPECT_ERROR(Session(model, {.backends = {"gpu"}}), "no backend named 'gpu'");
  EXPECT_ERROR(Session(model, {.threads = -1}), "threads must be from 1");
  EXPECT_ERROR(Session(model, {.outputs = {"logits"}}), "no output named 'logits'");
}

TEST_F(SessionTest, ThreadsShareOneSession) {
  const Session session(model, {.threads = 2});
  const Tensor expected = session.run(inputs)[0];
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      for (int run = 0; run < 10; ++run) expect_close(session.run(inputs)[0], expected, 0);
    });
  }
}

TEST_F(SessionTest, TheCallersRoundingModeIsIgnoredAndKept) {
  const Session session(model, {.threads = 2});
  const Tensor expected = session.run(inputs)[0];
  std::fesetround(FE_UPWARD);
  const Tensor result = session.run(inputs)[0];
  volatile float tiny = 1e-30f;
  const float rounded = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(rounded, 1);
  expect_close(result, expected, 0);
}

TEST_F(SessionTest, AProfileHasARecordForEachPhase) {
  const std::vector<KernelRecord> records = Session(model).profile(inputs, 3);
  ASSERT_GE(records.size(), 3);
  EXPECT_EQ(records[0].kernel, "winograd_input");
  EXPECT_EQ(records[0].step, records[2].step);
  EXPECT_EQ(records[1].flops, 2.0 * 16 * 16 * 32 * 9 * 16);
  for (const KernelRecord& record : records) EXPECT_GT(record.seconds, 0) << record.kernel;
}

TEST(Sessions, StrictForbidsFallback) {
  Builder b;
  const Value x = b.input("x", {2, 2}, DType::f64);
  b.output("y", matmul(x, x));
  const std::vector<TensorType> types = {x.type()};
  EXPECT_EQ(Session(b.model()).inspect(types).kernels.at(0).backend, "ref");
  EXPECT_ERROR(Session(b.model(), {.strict = true}), "it has no kernel for matmul of float64[2,2]");
}

TEST(Sessions, AnIndexOutOfRangeFailsOnlyItsRun) {
  Builder b;
  b.output("y", gather(b.constant(Tensor::from<float>({2}, {5, 6})), b.input("i", {1}, DType::i64), 0));
  const Session session(b.model());
  EXPECT_ERROR(session.run({Tensor::from<int64_t>({1}, {2})}), "index 2 is out of range for an axis of size 2");
  expect_values(session.run({Tensor::from<int64_t>({1}, {-1})})[0], {6});
}

TEST(Builder, ChecksDeclaredShapes) {
  Builder b;
  const Value x = b.input("x", {2, 3});
  EXPECT_ERROR(b.output("y", transpose(x, {1, 0}), Shape{2, 3}), "'y' is declared as [2,3], but its shape is [3,2]");
  EXPECT_ERROR(b.model(), "no outputs");
}

}  // namespace
}  // namespace dunnock
