// A checkpoint is an adapter with more tensors, and with the trainer's progress as JSON. docs/training.md has the
// format.
#include <nlohmann/json.hpp>

#include "train/core.h"

namespace dunnock {

using Json = nlohmann::json;

// JSON has null in place of NaN.
void to_json(Json& json, const Metrics& metrics) {
  json = {{"loss", metrics.loss}, {"accuracy", metrics.accuracy}};
}

void from_json(const Json& json, Metrics& metrics) {
  const auto number = [&](const char* key) { return json.at(key).is_null() ? NAN : json.at(key).get<double>(); };
  metrics = {number("loss"), number("accuracy")};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally, samples, loss, correct, counted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochRecord, epoch, step, training, validation, lr, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainingProgress, steps, updates, accumulated, seed, loss_scale, calm_updates,
                                   schedule_start, schedule_steps, earlier_epochs, is_fit_open, batches_done, tally,
                                   seconds, data_order, history, best_epoch)

namespace {

// Calls visit(name, parameter, tensor) for each tensor of the state besides the weights themselves.
template <class Visit>
void for_each_state(const StepRecipe& recipe, const TrainingProgress& progress, Visit visit) {
  for (const Parameter& parameter : recipe.parameters) {
    const auto offer = [&](std::string_view kind, const Tensor& tensor) {
      visit(text("{}{}/{}", kStatePrefix, kind, parameter.name), parameter, tensor);
    };
    for (size_t j = 0; j < parameter.moments.size(); ++j)
      visit(moment_name(recipe.update, j, parameter.name), parameter, parameter.moments[j]);
    if (progress.accumulated > 0 && parameter.gradient_sum) offer("sum", *parameter.gradient_sum);
    if (progress.best_epoch > 0 && parameter.best) offer("best", *parameter.best);
  }
}

TrainingProgress read_progress(const std::string& json) {
  try {
    auto progress = Json::parse(json).get<TrainingProgress>();
    const auto is_count = [](int64_t count) { return count >= 0 && count < int64_t{1} << 53; };
    const bool are_counts = std::ranges::all_of(
        Dims{progress.steps, progress.updates, progress.accumulated, progress.calm_updates, progress.schedule_start,
             progress.schedule_steps, progress.earlier_epochs, progress.batches_done, progress.best_epoch},
        is_count);
    require(are_counts && progress.best_epoch <= std::ssize(progress.history) && progress.loss_scale >= 1,
            "its progress is damaged");
    return progress;
  } catch (const Json::exception& error) {
    fail("its progress is damaged: {}", error.what());
  }
}

}  // namespace

void Trainer::Core::save(const std::filesystem::path& path) {
  pause();
  Safetensors file = tuned().file(hash());
  file.metadata[kProgressKey] = Json(progress).dump();
  for_each_state(recipe, progress, [&](const std::string& name, const Parameter& parameter, const Tensor& tensor) {
    file.tensors[name] = parameter.to_file(tensor);
  });
  file.save(path);
}

// Nothing changes until all is checked.
void Trainer::Core::load(const std::filesystem::path& path, bool weights_only) {
  const TunedWeights given = TunedWeights::read(path, hash());
  const auto strength = [](const Adaptation& a) { return a.lora ? a.lora->alpha : 0; };
  require(!given.adaptation.lora || strength(given.adaptation) == strength(adaptation),
          "it needs LoRA with an alpha of {}", strength(given.adaptation));
  const auto stored = given.rest.metadata.find(kProgressKey);
  if (weights_only || stored == given.rest.metadata.end()) return set_weights(given);

  TrainingProgress next = read_progress(stored->second);
  for (const Parameter& parameter : recipe.parameters) {
    require(given.values.contains(parameter.name),
            "it did not train '{}'; to start afresh from its weights, load only those", parameter.name);
  }
  if (next.best_epoch > 0) keep_best_values();
  const bool scales = recipe.options.precision == "fp16";
  require(next.accumulated < recipe.options.accumulate && (scales || next.loss_scale == 1 || next.accumulated == 0),
          "it was saved within an update, with another accumulate or precision");
  if (!scales) next.loss_scale = 1;
  for_each_state(recipe, next, [&](const std::string& name, const Parameter& parameter, const Tensor&) {
    const auto found = given.rest.tensors.find(name);
    require(found != given.rest.tensors.end() && found->second->type() == TensorType{DType::f32, parameter.shape},
            "it lacks '{}', as if it had another optimiser; to start afresh from its weights, load only those", name);
  });
  set_weights(given, true);
  for_each_state(recipe, next, [&](const std::string& name, const Parameter& parameter, const Tensor& tensor) {
    parameter.from_file(given.rest.tensors.at(name)->get(), tensor);
  });
  progress = std::move(next);
  is_torn_ = false;
}

}  // namespace dunnock
