#include "train/core.h"

#include "core/element.h"
#include "core/float_mode.h"
#include "runtime/export.h"
#include "runtime/signature.h"
#include "train/losses.h"

namespace dunnock {
namespace {

// Enough for the lengths of a text model's batches.
constexpr size_t kMaxPlans = 64;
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
  return {std::move(options), update, is_live, std::move(parameters)};
}

// Wider integers may be indices or masks, so they are 0 or 1.
Tensor noise(const TensorType& type) {
  Tensor tensor(type);
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    const double share = static_cast<double>(static_cast<uint64_t>(i * i + i) * 0x9e3779b97f4a7c15 >> 56) / 256;
    store_element(type.dtype, tensor.data(), i,
                  is_float(type.dtype)       ? share
                  : size_of(type.dtype) == 1 ? share * 128
                                             : std::ceil(share - 0.25));
  }
  return tensor;
}

// Also true if the tensors have no batch. Dynamic quantisation and 16-bit arithmetic may change a little with it.
bool is_half_of(const Tensor& whole, int side, const Tensor& half) {
  const Shape& shape = half.shape();
  const int64_t row =
      shape.product(static_cast<int>(std::ranges::mismatch(shape, whole.shape()).in1 - shape.begin()), shape.size());
  const std::vector<double> wanted = to_vector<double>(half);
  const std::vector<double> found = to_vector<double>(whole);
  double error = 0;
  double size = 0;
  for (int64_t at = 0; found.size() == 2 * wanted.size() && at < std::ssize(wanted); ++at) {
    error += std::pow(found[at + (at / row + side) * row] - wanted[at], 2);
    size += std::pow(wanted[at], 2);
  }
  return !(error > 1e-3 * size);
}

Tally tally_of(const StepPlan& plan, const Batch& batch) {
  const auto scalar = [&](StepPlan::Scalar which) { return plan.results[which].values<float>()[0]; };
  const double samples =
      batch.inputs.empty() || batch.inputs[0].shape().empty() ? 1 : static_cast<double>(batch.inputs[0].shape()[0]);
  return {samples, scalar(StepPlan::kLoss) * samples, scalar(StepPlan::kCorrect), scalar(StepPlan::kCounted)};
}

}  // namespace

void Tally::add(const Tally& other) {
  *this = {samples + other.samples, loss + other.loss, correct + other.correct, counted + other.counted};
}

Metrics Tally::metrics() const {
  return {samples > 0 ? loss / samples : NAN, counted > 0 ? correct / counted : NAN};
}

Trainer::Core::Core(const Model& model, const TrainerOptions& options)
    : base(model),
      threads(thread_count(options.threads)),
      adaptation{options.head, options.lora, options.seed},
      tunable(as_tunable(model, adaptation)),
      recipe(recipe_for(tunable, model, options)),
      progress{.seed = options.seed, .loss_scale = options.precision == "fp16" ? kFirstLossScale : 1},
      backends_(options.backends, false, threads, options.precision) {
  adopt(tunable);
  open_batch();
}

std::vector<std::string> Trainer::Core::parameter_names() const {
  std::vector<std::string> names;
  std::ranges::transform(recipe.parameters, std::back_inserter(names), &Parameter::name);
  return names;
}

void Trainer::Core::adopt(const Tunable& model) {
  plans_.clear();
  tunable = model;
  const Model& whole = models_[0].emplace(tunable.with_inputs(frozen_changes, parameter_names()));
  inputs.assign(whole.inputs().begin(), whole.inputs().end() - std::ssize(recipe.parameters));
  outputs = whole.outputs();
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].quantization = base.inputs()[i].quantization;
  for (size_t i = adaptation.head > 0 ? 1 : 0; i < outputs.size(); ++i)
    outputs[i].quantization = base.outputs()[i].quantization;
}

void Trainer::Core::use_features(const std::vector<TensorInfo>& features) {
  plans_.clear();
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
    check_that_samples_are_apart(batch);
  } catch (const Error& error) {
    batch_problem_ = error.what();
    adopt(fixed);
  }
}

// Each half of a larger batch must give what it gives alone.
void Trainer::Core::check_that_samples_are_apart(int64_t batch) {
  std::vector<Tensor> whole;
  std::vector<Tensor> halves[2];
  for (const TensorInfo& input : inputs) {
    Shape shape = input.shape;
    std::ranges::replace(shape, -1, 64);
    const bool has_batch = !shape.empty() && input.shape[0] < 0;
    const Tensor& all = whole.emplace_back(noise({input.dtype, has_batch ? shape.with(0, 2 * batch) : shape}));
    const TensorType half = {input.dtype, has_batch ? shape.with(0, batch) : shape};
    for (const int side : {0, 1}) halves[side].emplace_back(half, all.data() + (has_batch ? side * half.bytes() : 0));
  }
  const std::vector<Tensor> together = predict(whole);
  for (const int side : {0, 1}) {
    const std::vector<Tensor> alone = predict(halves[side]);
    for (size_t i = 0; i < alone.size(); ++i)
      require(is_half_of(together[i], side, alone[i]), "output '{}' would mix the samples of a batch", outputs[i].name);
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

StepPlan& Trainer::Core::plan_for(Purpose purpose, const Batch& batch, bool on_features,
                                  const std::vector<std::string>& names) {
  Digest key = Digest{}.then(purpose, on_features, batch.inputs.size());
  for (const auto* tensors : {&batch.inputs, &batch.labels}) {
    for (const Tensor& tensor : *tensors) key = key.then(tensor.dtype(), tensor.shape());
  }
  for (const std::string& name : names) key = key.then(name);
  if (const auto found = std::ranges::find(plans_, key, &std::pair<Digest, StepPlan>::first); found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return found->second;
  }
  if (!on_features) check_inputs(batch.inputs);
  const auto labels = purpose == Purpose::predict ? 0 : std::ranges::count_if(recipe.options.losses, takes_label);
  require(std::ssize(batch.labels) == labels, "its losses take {} label tensor(s), but got {}", labels,
          batch.labels.size());
  if (plans_.size() == kMaxPlans) plans_.pop_back();
  StepPlan& plan = plans_
                       .emplace_front(key, StepPlan::make(recipe, models_[on_features ? 1 : 0].value(), backends_.all(),
                                                          purpose, batch, names))
                       .second;
  plan.results = {plan.plan.output_types().begin(), plan.plan.output_types().end()};
  return plan;
}

void Trainer::Core::run(StepPlan& plan, const Batch& batch, const SamplePlace& place, double* seconds) {
  size_t next = 0;
  for (const Loss& loss : recipe.options.losses) {
    if (next == batch.labels.size() || !takes_label(loss)) continue;
    if (const std::optional<LabelFault> fault = find_fault(loss, plan.classes[next], batch.labels[next]))
      fail("{}: {} of output '{}'", place ? place(fault->sample) : text("sample {} of the batch", fault->sample),
           fault->cause, loss.output);
    ++next;
  }
  // The plan must not keep the batch alive.
  next = 0;
  for (const auto* tensors : {&batch.inputs, &batch.labels}) {
    for (const Tensor& tensor : *tensors) plan.arguments[next++] = {tensor.type(), tensor.data()};
  }
  RunContext context(threads);
  context.cancellations = &stop_requests;
  context.cancellations_at_start = stop_requests.load();
  const RunFloatMode mode;
  plan.plan.run(plan.arguments, plan.results, workspace_, context, seconds);
}

double Trainer::Core::learning_rate() const {
  Schedule schedule = recipe.options.schedule;
  if (!needs_length(schedule)) return dunnock::learning_rate(recipe.options.optimizer, schedule, progress.updates);
  schedule.steps = progress.schedule_steps;
  return dunnock::learning_rate(recipe.options.optimizer, schedule, progress.updates - progress.schedule_start);
}

void Trainer::Core::set_controls() {
  const Controls& controls = recipe.controls;
  const auto set = [](const Tensor& tensor, double value, int index = 0) {
    tensor.values<float>()[index] = static_cast<float>(value);
  };
  const double rate = learning_rate();
  set(controls.rates, rate, Update::kRate);
  set(controls.rates, rate / (1 - std::pow(recipe.update.beta1, progress.updates + 1)), Update::kCorrectedRate);
  set(controls.rates, std::sqrt(1 - std::pow(recipe.update.beta2, progress.updates + 1)), Update::kRootCorrection);
  const int64_t steps = progress.accumulated + 1;
  set(controls.loss_scale, progress.loss_scale);
  set(controls.gradient_factor,
      steps < recipe.options.accumulate ? NAN : 1 / (progress.loss_scale * static_cast<double>(steps)));
  set(controls.keeps_sums, progress.accumulated > 0 ? 1 : 0);
  controls.random_step.values<int64_t>()[0] = static_cast<int64_t>(Digest{}.then(progress.seed, progress.steps).low);
}

void Trainer::Core::count_step(double norm) {
  const bool scales = recipe.options.precision == "fp16";
  const bool updates = progress.accumulated + 1 >= recipe.options.accumulate;
  if (!std::isfinite(norm) && !(scales && progress.loss_scale > 1)) {
    progress.accumulated = 0;
    fail(
        "step {}: the gradient is not finite, so the weights were left as they were; lower the learning rate, or look "
        "with gradients()",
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
  set_controls();
  if (records != nullptr) *records = plan.plan.records();
  std::vector<double> seconds(records != nullptr ? records->size() : 0);
  run(plan, batch, place, records != nullptr ? seconds.data() : nullptr);
  for (size_t i = 0; i < seconds.size(); ++i) (*records)[i].seconds = seconds[i];
  const Tally tally = tally_of(plan, batch);
  require(
      std::isfinite(tally.loss),
      "step {}: the loss is {}, so the weights were left as they were; lower the learning rate, or check the batch{}",
      progress.steps + 1, std::isnan(tally.loss) ? "NaN" : "infinite",
      place ? text(" that starts with {}", place(0)) : "");
  count_step(plan.results[StepPlan::kNorm].values<float>()[0]);
  return tally;
}

Tally Trainer::Core::evaluate(const Batch& batch, bool on_features, const SamplePlace& place) {
  StepPlan& plan = plan_for(Purpose::evaluate, batch, on_features);
  run(plan, batch, place);
  return tally_of(plan, batch);
}

std::vector<Tensor> Trainer::Core::predict(const std::vector<Tensor>& given) {
  const Batch batch = {given};
  StepPlan& plan = plan_for(Purpose::predict, batch, false);
  plan.results = {plan.plan.output_types().begin(), plan.plan.output_types().end()};
  run(plan, batch);
  return std::move(plan.results);
}

NamedTensors Trainer::Core::gradients(const Batch& batch, std::vector<std::string> names) {
  for (const Parameter& parameter : names.empty() ? recipe.parameters : std::vector<Parameter>()) {
    if (parameter.is_trained) names.push_back(parameter.name);
  }
  StepPlan& plan = plan_for(Purpose::gradients, batch, false, names);
  plan.results = {plan.plan.output_types().begin(), plan.plan.output_types().end()};
  set_controls();
  run(plan, batch);
  NamedTensors found;
  for (size_t i = 0; i < names.size(); ++i) found[names[i]] = std::move(plan.results[StepPlan::kScalars + i]);
  return found;
}

TunedWeights Trainer::Core::tuned() const {
  TunedWeights all = {adaptation, frozen_changes};
  for (const Parameter& parameter : recipe.parameters)
    all.values[parameter.name] = Constant::of(parameter.to_file(parameter.value));
  // New weights that were frozen are not in the model's file either.
  for (const Weight& weight : tunable.weights()) {
    if (weight.is_new) all.values.emplace(weight.name, weight.value);
  }
  return all;
}

void Trainer::Core::set_weights(const TunedWeights& given) {
  given.check_against(tunable);
  bool changes_frozen = false;
  for (const auto& [name, value] : given.values) {
    if (const auto found = std::ranges::find(recipe.parameters, name, &Parameter::name);
        found != recipe.parameters.end()) {
      found->from_file(value->get(), found->value);
    } else {
      frozen_changes[name] = value;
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
