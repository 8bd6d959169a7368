#include "train/core.h"

#include "runtime/export.h"
#include "runtime/micro_batches.h"
#include "runtime/signature.h"
#include "train/losses.h"

namespace dunnock {
namespace {

// Another batch size may choose other algorithms. Dynamic quantisation and 16-bit arithmetic change by more.
constexpr double kBatchTolerance = 5e-4;
constexpr double kCoarseBatchTolerance = 0.03;
// Dynamic loss scaling, with PyTorch's numbers.
constexpr double kFirstLossScale = 65536;
constexpr int64_t kCalmUpdates = 2000;

StepRecipe recipe_for(const Tunable& tunable, const Model& model, TrainerOptions options) {
  require(!options.losses.empty(), "there is no loss");
  require(options.clip_norm >= 0 && options.accumulate >= 1 && options.head >= 0,
          "clip_norm and head cannot be negative, and accumulate must be 1 or more");
  validate(options.schedule);
  const Model edited = tunable.with_values({});
  for (size_t i = 0; i < options.losses.size(); ++i) {
    Loss& loss = options.losses[i];
    validate(loss);
    require(!loss.output.empty() || i < model.outputs().size(),
            "there are more losses than outputs; name the output of each");
    loss.output = loss.output.empty() ? model.outputs()[i].name : edited.source().describe(loss.output).name;
  }
  const UpdateAttributes update = update_for(options.optimizer);
  const bool is_live = options.live_batch_norm.value_or(model.source().is_built);
  const auto is_statistic = [](const Weight& weight) { return weight.role == Weight::Role::statistic; };
  require(!options.live_batch_norm.value_or(false) || std::ranges::any_of(tunable.weights(), is_statistic),
          "it has no batch norm to make live; its exporter may have folded that into the convolutions");
  std::vector<Parameter> parameters = choose_parameters(tunable, options, is_live, update.moments());
  Controls controls;
  while (controls.shares.size() < options.losses.size()) controls.shares.push_back(Tensor::zeros({DType::f32, {}}));
  return {std::move(options), update, is_live, std::move(parameters), std::move(controls)};
}

}  // namespace

SessionOptions planning_options(const TrainerOptions& options) {
  return {.threads = options.threads,
          .backends = options.backends,
          .strict = options.strict,
          .precision = options.precision,
          .memory_budget = options.memory_budget,
          .swap_dir = options.swap_dir,
          .placements = options.placements,
          .backend_options = options.backend_options};
}

void Tally::add(const Tally& other) {
  *this = {samples + other.samples, loss + other.loss, correct + other.correct, counted + other.counted};
}

Metrics Tally::metrics() const {
  return {samples > 0 ? loss / samples : NAN, counted > 0 ? correct / counted : NAN};
}

Trainer::Core::Core(const Model& model, const TrainerOptions& options)
    : base(model),
      planner(model.shared_source(), planning_options(options)),
      adaptation{options.head, options.lora, options.seed},
      tunable(as_tunable(model, adaptation)),
      recipe(recipe_for(tunable, model, options)),
      state(planner, recipe.parameters, tunable.with_values({}).source().entries),
      progress{.seed = options.seed, .loss_scale = options.precision == "fp16" ? kFirstLossScale : 1} {
  const TemporaryMemory temporaries(!planner.budget());
  state.stream_if_crowded();
  state.provide();
  for (const Parameter& parameter : recipe.parameters)
    parameter.from_file(as_floats(std::ranges::find(tunable.weights(), parameter.name, &Weight::name)->value)->get(),
                        parameter.value);
  adopt(tunable);
  open_batch();
}

bool Trainer::Core::has_losses_on_outputs() const {
  const auto is_output = [&](const Loss& loss) {
    return std::ranges::contains(outputs, loss.output, &TensorInfo::name);
  };
  return std::ranges::all_of(recipe.options.losses, is_output);
}

std::vector<std::string> Trainer::Core::parameter_names() const {
  std::vector<std::string> names;
  std::ranges::transform(recipe.parameters, std::back_inserter(names), &Parameter::name);
  return names;
}

void Trainer::Core::adopt(const Tunable& model) {
  drop_plans();
  tunable = model;
  const Model& whole = models_[0].emplace(tunable.with_inputs(frozen_changes, parameter_names()));
  inputs.assign(whole.inputs().begin(), whole.inputs().end() - std::ssize(recipe.parameters));
  outputs = whole.outputs();
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].quantization = base.inputs()[i].quantization;
  for (size_t i = adaptation.head > 0 ? 1 : 0; i < outputs.size(); ++i)
    outputs[i].quantization = base.outputs()[i].quantization;
}

void Trainer::Core::use_features(const std::vector<TensorInfo>& features) {
  drop_plans();
  models_[1] = tunable.with_inputs(frozen_changes, parameter_names(), features);
}

// A model that cannot have another batch size still trains at its own.
void Trainer::Core::open_batch() {
  const Tunable fixed = tunable;
  try {
    const std::optional<Tunable> opened = tunable.with_open_batch();
    if (!opened) return;
    const int64_t batch = inputs[0].shape[0];
    adopt(*opened);
    std::vector<Shape> shapes;
    for (const TensorInfo& input : inputs) {
      shapes.push_back(has_batch(input) ? input.shape.with(0, batch) : input.shape);
      std::ranges::replace(shapes.back(), -1, 64);
    }
    const auto is_narrow = [](const Weight& weight) { return size_of(weight.value->type().dtype) < sizeof(float); };
    const bool is_coarse = recipe.options.precision != "fp32" || std::ranges::any_of(tunable.weights(), is_narrow);
    std::optional<size_t> mixed;
    planner.probe([&] {
      mixed = find_mixing(
          inputs, shapes, [&](const auto& given) { return predict(given); },
          is_coarse ? kCoarseBatchTolerance : kBatchTolerance, false);
    });
    if (mixed) fail("output '{}' would mix the samples of a batch", outputs[*mixed].name);
  } catch (const Error& error) {
    batch_problem_ = error.what();
    adopt(fixed);
  }
}

void Trainer::Core::check_inputs(const std::vector<Tensor>& given) const {
  check_input_count(inputs, given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const Shape& shape = given[i].shape();
    require(i > 0 || batch_problem_.empty() || shape.empty() || shape[0] == inputs[0].shape[0],
            "its batch size is fixed at {}, since {}; export it with an open batch", inputs[i].shape[0],
            batch_problem_);
    check_input(inputs[i], given[i].type());
  }
}

double Trainer::Core::learning_rate() const {
  Schedule schedule = recipe.options.schedule;
  if (!needs_length(schedule)) return dunnock::learning_rate(recipe.options.optimizer, schedule, progress.updates);
  schedule.steps = progress.schedule_steps;
  return dunnock::learning_rate(recipe.options.optimizer, schedule, progress.updates - progress.schedule_start);
}

void Trainer::Core::count_step(double norm) {
  const bool scales = recipe.options.precision == "fp16";
  const bool updates = progress.accumulated + 1 >= recipe.options.accumulate;
  if (!std::isfinite(norm) && !(scales && progress.loss_scale > 1)) {
    progress.accumulated = 0;
    fail(
        "step {}: a gradient is not finite, so its weight was left as it was; lower the learning rate, or look with "
        "gradients()",
        progress.steps + 1);
  }
  ++progress.steps;
  progress.accumulated = updates ? 0 : progress.accumulated + 1;
  if (updates && std::isfinite(norm)) ++progress.updates;
  if (!updates || !scales || (std::isfinite(norm) && ++progress.calm_updates < kCalmUpdates)) return;
  progress.loss_scale *= std::isfinite(norm) ? 2 : 0.5;
  progress.calm_updates = 0;
}

Tally Trainer::Core::step(const Batch& batch, bool on_features, const SamplePlace& place,
                          std::vector<KernelRecord>* records) {
  require(!needs_length(recipe.options.schedule) || progress.schedule_steps > 0,
          "the schedule '{}' needs its number of steps", recipe.options.schedule.kind);
  StepPlan& plan = plan_for(Purpose::step, batch, on_features);
  if (records != nullptr) *records = plan.plan.records();
  std::vector<double> seconds(records != nullptr ? records->size() : 0);
  check_labels(plan, batch, place);
  const Tally tally = run(plan, Purpose::step, batch, records != nullptr ? seconds.data() : nullptr);
  for (size_t i = 0; i < seconds.size(); ++i) (*records)[i].seconds = seconds[i];
  require(
      std::isfinite(tally.loss),
      "step {}: the loss is {}, so the weights were left as they were; lower the learning rate, or check the batch{}",
      progress.steps + 1, std::isnan(tally.loss) ? "NaN" : "infinite",
      place ? text(" that starts with {}", place(0)) : "");
  count_step(plan.results[StepPlan::kNorm].values<float>()[0] + plan.results.back().values<float>()[0]);
  return tally;
}

Tally Trainer::Core::evaluate(const Batch& batch, bool on_features, const SamplePlace& place) {
  StepPlan& plan = plan_for(Purpose::evaluate, batch, on_features);
  check_labels(plan, batch, place);
  return run(plan, Purpose::evaluate, batch);
}

std::vector<Tensor> Trainer::Core::predict(const std::vector<Tensor>& given) {
  const Batch batch = {given};
  StepPlan& plan = plan_for(Purpose::predict, batch, false);
  plan.results.clear();
  for (TensorType type : plan.plan.output_types()) {
    if (plan.memory.micro_batches > 1) type.shape[0] *= plan.memory.micro_batches;
    plan.results.emplace_back(type);
  }
  run(plan, Purpose::predict, batch);
  return std::move(plan.results);
}

NamedTensors Trainer::Core::gradients(const Batch& batch, std::vector<std::string> names) {
  for (const Parameter& parameter : names.empty() ? recipe.parameters : std::vector<Parameter>()) {
    if (parameter.is_trained) names.push_back(parameter.name);
  }
  StepPlan& plan = plan_for(Purpose::gradients, batch, false, names);
  plan.results = {plan.plan.output_types().begin(), plan.plan.output_types().end()};
  check_labels(plan, batch, nullptr);
  run(plan, Purpose::gradients, batch);
  NamedTensors found;
  for (size_t i = 0; i < names.size(); ++i) found[names[i]] = std::move(plan.results[StepPlan::kScalars + i]);
  return found;
}

TunedWeights Trainer::Core::tuned() const {
  TunedWeights all = {adaptation, frozen_changes};
  for (const Parameter& parameter : recipe.parameters) all.values[parameter.name] = parameter.to_file(parameter.value);
  // New weights that were frozen are not in the model's file either.
  for (const Weight& weight : tunable.weights()) {
    if (weight.is_new) all.values.emplace(weight.name, weight.value);
  }
  return all;
}

void Trainer::Core::set_weights(const TunedWeights& given, bool are_all) {
  given.check_against(tunable);
  for (const auto& [name, value] : given.values) {
    require(!holds_features || std::ranges::contains(recipe.parameters, name, &Parameter::name),
            "the frozen weight '{}' cannot change during a fit, unless cache_features is off", name);
  }
  planner.rest();
  state.rest();
  bool changes_frozen = are_all && !std::exchange(frozen_changes, {}).empty();
  for (const auto& [name, value] : given.values) {
    if (const auto found = std::ranges::find(recipe.parameters, name, &Parameter::name);
        found != recipe.parameters.end()) {
      found->from_file(value->get(), found->value);
    } else {
      frozen_changes[name] = Constant::of(copy_as_floats(value));  // So that its file may be overwritten.
      changes_frozen = true;
    }
  }
  if (!changes_frozen) return;
  adopt(tunable);
  if (models_[1])
    use_features({models_[1]->inputs().begin(), models_[1]->inputs().end() - std::ssize(recipe.parameters)});
}

const std::string& Trainer::Core::hash() {
  if (hash_.empty()) hash_ = base_hash(base);
  return hash_;
}

}  // namespace dunnock
