#include <unistd.h>

#include <filesystem>

#include "dunnock/dunnock.hpp"
#include "support/sample.h"

namespace dunnock {
namespace {

class TrainerTest : public testing::Test {
 protected:
  ~TrainerTest() override { std::filesystem::remove(path); }

  static Model network() {
    Builder builder;
    Layers layers(builder);
    const Value image = layers.conv("conv", builder.input("image", {2, 8, 8, 3}), 20, {{3, 3}}, 1, false);
    const Value pooled = max_pool(relu(layers.batch_norm("norm", image)), {{2, 2}, {2, 2}});
    const Value rows = layers.lstm("lstm", reshape(pooled, {2, 3, 60}), 9);
    builder.output("scores", layers.dense("last", dropout(reshape(rows, {2, 27}), 0.1f), 3));
    return builder.model();
  }

  Sample s;
  Model model = network();
  Batch batch = {{s.tensor({5, 8, 8, 3})}, {Tensor::from<int64_t>({5}, {0, 1, 2, 1, 0})}};
  std::filesystem::path path = testing::TempDir() + "dunnock_trainer_" + std::to_string(getpid());
};

TEST_F(TrainerTest, BackendsTakeTheSameSteps) {
  const SGD optimizer = {.lr = 0.05, .momentum = 0.9};
  Trainer fast(model, {.optimizer = optimizer, .clip_norm = 0.5});
  Trainer reference(model, {.optimizer = optimizer, .clip_norm = 0.5, .backends = {"ref"}});
  for (int step = 0; step < 3; ++step) EXPECT_NEAR(fast.step(batch), reference.step(batch), 1e-5);
  const NamedTensors expected = reference.weights();
  for (const auto& [name, value] : fast.weights()) expect_close(value, expected.at(name), 1e-4);
}

TEST_F(TrainerTest, AFitLearnsAtEachPrecisionAndItsExportAgrees) {
  for (const char* precision : {"bf16", "fp16", "fp32"}) {
    Trainer trainer(model, {.optimizer = Adam{.lr = 0.02}, .precision = precision});
    const std::vector<EpochRecord> history = trainer.fit(Dataset::of(batch), {.epochs = 25});
    EXPECT_LT(history.back().training.loss, history.front().training.loss / 3) << precision;
    trainer.export_onnx(path);
    expect_close(Session(path, {.precision = precision}).run(batch.inputs)[0], trainer.predict(batch.inputs)[0], 2e-2);
  }
}

TEST_F(TrainerTest, AStoppedFitResumesToTheSameBits) {
  const TrainerOptions options = {.accumulate = 2};
  const FitOptions fit = {.epochs = 3, .batch_size = 3, .flip = true, .checkpoint = path};
  Trainer unbroken(model, options);
  unbroken.fit(Dataset::of(batch), fit);

  Trainer stopped(model, options);
  FitOptions stopping = fit;
  stopping.on_step = [&](const StepRecord& record) {
    if (record.step == 3) stopped.request_stop();
  };
  stopped.fit(Dataset::of(batch), stopping);
  EXPECT_EQ(stopped.steps(), 3);

  Trainer resumed(model, options);
  resumed.load(path);
  resumed.fit(Dataset::of(batch), fit);
  const NamedTensors expected = unbroken.weights();
  for (const auto& [name, value] : resumed.weights()) expect_close(value, expected.at(name), 0);
}

}  // namespace
}  // namespace dunnock
