#include "backends/cpu/backend.h"
#include "ops/movement.h"
#include "plan/plan.h"
#include "support/sample.h"

namespace dunnock {
namespace {

class Sharing : public testing::Test {
 protected:
  // Also checks the results, with sharing on and off.
  Plan plan_for(Value y) {
    s.output(y);
    s.check_on_cpu();
    Backend* backends[] = {backend.get()};
    return {s.graph, backends};
  }
  Names kernels_for(Value y) {
    Names names;
    for (const KernelRecord& record : plan_for(y).records()) names.push_back(record.kernel);
    return names;
  }
  Value layer(Value in) { return dense(in, s.weights({16, in.dim(-1)})); }

  Sample s;
  std::unique_ptr<Backend> backend = cpu::make_backend(1);
  Value x = s.input({8, 16});
};

TEST_F(Sharing, ViewsAndConcatenationsCostNoStep) {
  const Value joined = concat({layer(x), layer(slice(x, 1, 4, 8))}, 1);
  EXPECT_EQ(kernels_for(reshape(layer(slice(joined, 0, 2, 4)), {-1})), (Names{"dense", "dense", "dense"}));
}

TEST_F(Sharing, AnInputThatDiesIsOverwritten) {
  EXPECT_EQ(plan_for(layer(softmax(layer_norm(softmax(layer(x)))))).arena_bytes(), x.type().bytes());
}

TEST_F(Sharing, AResidualThatIsStillNeededSurvives) {
  const Value residual = layer(x);
  EXPECT_GE(plan_for(softmax(layer(x) + residual) * residual).arena_bytes(), 2 * x.type().bytes());
}

TEST_F(Sharing, AViewKeepsItsSourceAlive) {
  const Value source = layer(x);
  const Value view = reshape(source, {16, 8});
  EXPECT_EQ(kernels_for(matmul(layer(softmax(source)), view)),
            (Names{"dense", "softmax", "dense", "dense", "pack_weights"}));
}

TEST_F(Sharing, AFusedValueWithAnotherReaderIsKept) {
  const Value y = layer(x);
  s.output(y);
  EXPECT_EQ(kernels_for(relu(y)), (Names{"dense", "clamp"}));
}

TEST_F(Sharing, InputsConstantsAndRepeatsAreCopiedToOutputs) {
  const Value y = layer(x);
  for (const Value value : {x, s.constant({3}), y}) s.output(value);
  EXPECT_EQ(std::ranges::count(kernels_for(y), "copy_output"), 3);
}

}  // namespace
}  // namespace dunnock
