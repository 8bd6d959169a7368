#include "formats/export.h"
#include "runtime/export.h"
#include "runtime/profile.h"
#include "train/core.h"
#include "train/losses.h"

namespace dunnock {

std::vector<WeightInfo> list_weights(const Model& model) {
  constexpr const char* kRoles[] = {"weight", "bias", "scalar", "statistic", "quantized"};
  const Tunable tunable = with_context([&] { return model.source().label; }, [&] { return as_tunable(model, {}); });
  std::vector<WeightInfo> all;
  for (const Weight& weight : tunable.weights())
    all.push_back({weight.name, weight.value->type(), weight.nodes, kRoles[static_cast<int>(weight.role)]});
  return all;
}

Trainer::Trainer(const Model& model, const TrainerOptions& options)
    : core_(
          with_context([&] { return model.source().label; }, [&] { return std::make_unique<Core>(model, options); })) {}

Trainer::Trainer(const std::filesystem::path& path, const TrainerOptions& options)
    : Trainer(Model::load(path), options) {}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

// clang-format off
const std::vector<TensorInfo>& Trainer::inputs() const { return core_->inputs; }
const std::vector<TensorInfo>& Trainer::outputs() const { return core_->outputs; }
const std::vector<EpochRecord>& Trainer::history() const { return core_->progress.history; }
int64_t Trainer::steps() const { return core_->progress.steps; }
double Trainer::learning_rate() const { return core_->learning_rate(); }
double Trainer::loss_scale() const { return core_->progress.loss_scale; }
void Trainer::request_stop() { ++core_->stop_requests; }
// clang-format on

std::vector<std::string> Trainer::label_names() const {
  std::vector<std::string> names;
  for (const Loss& loss : core_->recipe.options.losses) {
    if (takes_label(loss)) names.push_back(loss.output);
  }
  return names;
}

std::vector<std::string> Trainer::trainable() const {
  std::vector<std::string> names;
  for (const Parameter& parameter : core_->recipe.parameters) {
    if (parameter.is_trained) names.push_back(parameter.name);
  }
  return names;
}

double Trainer::step(const Batch& batch) {
  return core_->guarded([&] { return core_->step(batch).metrics().loss; });
}

std::vector<Tensor> Trainer::predict(const std::vector<Tensor>& inputs) {
  return core_->guarded([&] { return core_->predict(inputs); });
}

NamedTensors Trainer::gradients(const Batch& batch, const std::vector<std::string>& names) {
  return core_->guarded([&] { return core_->gradients(batch, names); });
}

MemoryReport Trainer::memory(const Batch& batch) {
  return core_->guarded([&] { return core_->memory(batch); });
}

std::vector<KernelRecord> Trainer::profile(const Batch& batch, int repeats) {
  const auto step = [&] {
    std::vector<KernelRecord> records;
    core_->step(batch, false, nullptr, &records);
    return records;
  };
  return core_->guarded([&] { return median_times(repeats, step); });
}

NamedTensors Trainer::weights(bool trained_only) const {
  return core_->guarded([&] {
    core_->pause();
    const WeightValues tuned = core_->tuned().values;
    NamedTensors all;
    for (const Weight& weight : core_->tunable.weights()) {
      const bool is_trained = std::ranges::contains(core_->recipe.parameters, weight.name, &Parameter::name);
      if (weight.role == Weight::Role::quantized || (trained_only && !is_trained)) continue;
      all[weight.name] = copy_as_floats(tuned.contains(weight.name) ? tuned.at(weight.name) : weight.value);
    }
    return all;
  });
}

void Trainer::set_weights(const NamedTensors& weights) {
  core_->guarded([&] {
    TunedWeights given;
    for (const auto& [name, tensor] : weights) given.values[name] = as_floats(Constant::of(tensor));
    core_->set_weights(given);
  });
}

void Trainer::save(const std::filesystem::path& path) const {
  core_->base.source().check_target(path);
  core_->guarded([&] { core_->save(path); });
}

void Trainer::save_adapter(const std::filesystem::path& path) const {
  core_->base.source().check_target(path);
  core_->guarded([&] {
    core_->pause();
    core_->tuned().file(core_->hash()).save(path);
  });
}

void Trainer::load(const std::filesystem::path& path, bool weights_only) {
  core_->guarded([&] { with_context([&] { return path.string(); }, [&] { core_->load(path, weights_only); }); });
}

void Trainer::export_onnx(const std::filesystem::path& path) const {
  core_->base.source().check_target(path);
  core_->guarded([&] {
    core_->pause();
    write_onnx(core_->tunable.with_values(core_->tuned().values, true), path);
  });
}

}  // namespace dunnock
