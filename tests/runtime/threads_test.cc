// Many callers at once. `make threads` runs this under ThreadSanitizer.
#include <unistd.h>

#include <thread>

#include "dunnock/dunnock.hpp"
#include "support/sample.h"

namespace dunnock {
namespace {

TEST(Threads, EightCallersShareSessionsAndMakeTheirOwn) {
  const Model built = model_from_layers(
      R"({"input": [12, 12, 8], "layers": [{"type": "conv", "filters": 32, "size": 3, "activation": "relu"},
      {"type": "max_pool"}, {"type": "flatten"}, {"type": "dense", "units": 5}]})");
  const std::filesystem::path path = text("{}/dunnock-threads-{}.onnx", testing::TempDir(), getpid());
  Trainer trainer(built, {.threads = 2});
  trainer.export_onnx(path);
  const Model model = Model::load(path);
  const std::filesystem::path cache = path.string() + ".cache";

  Sample s;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
  for (int64_t batch = 1; batch <= 6; ++batch)
    expected.push_back(Session(model, {.threads = 1}).run({inputs.emplace_back(s.tensor({batch, 12, 12, 8}))})[0]);
  Session sessions[] = {Session(model, {.threads = 2}), Session(model, {.threads = 3}),
                        Session(model, {.threads = 2, .memory_budget = 64 << 20})};
  const auto work = [&](size_t caller) {
    for (size_t round = 0; round < 24; ++round) {
      const size_t size = (caller + round) % inputs.size();
      expect_close(sessions[(caller + round / 2) % 3].run({inputs[size]})[0], expected[size], 0);
      if (round % 8 == caller)
        expect_close(Session(Model::load(path), {.threads = 2, .cache_dir = cache}).run({inputs[size]})[0],
                     expected[size], 0);
      if (round == caller) trainer.step({{inputs[1]}, {Tensor::zeros({DType::i64, {2}})}});
      if (round == 2 * caller) sessions[0].set_adapter({});
    }
  };
  std::vector<std::jthread> callers(8);
  for (size_t i = 0; i < callers.size(); ++i) callers[i] = std::jthread(work, i);
  callers.clear();
  EXPECT_EQ(trainer.steps(), 8);
  std::filesystem::remove(path);
  std::filesystem::remove_all(cache);
}

TEST(Threads, TheBitsStayWhileAShortRunTriesItselfAlone) {
  const Model model =
      model_from_layers(R"({"input": [16, 16, 16], "layers": [{"type": "conv", "filters": 32, "size": 3}]})");
  const Tensor input = Sample().tensor({2, 16, 16, 16});
  const Tensor expected = Session(model, {.threads = 1}).run({input})[0];
  const Session session(model, {.threads = 2});
  for (int run = 0; run < 40; ++run) expect_close(session.run({input})[0], expected, 0);
}

}  // namespace
}  // namespace dunnock
