// The part of a trainer that makes the plans of its batches, and runs them.
#include <numeric>

#include "core/float_mode.h"
#include "runtime/micro_batches.h"
#include "train/core.h"
#include "train/losses.h"

namespace dunnock {
namespace {

// Enough for the lengths of a text model's batches.
constexpr size_t kMaxPlans = 64;
// The edits of a model that a trainer keeps or makes.
constexpr int64_t kParsedCopies = 3;

int64_t bytes_of(const Batch& batch) {
  int64_t bytes = 0;
  for (const auto* tensors : {&batch.inputs, &batch.labels}) {
    for (const Tensor& tensor : *tensors) bytes += tensor.type().bytes();
  }
  return bytes;
}

void set(const Tensor& tensor, double value) {
  tensor.values<float>()[0] = static_cast<float>(value);
}

}  // namespace

void Trainer::Core::drop_plans() {
  plans_.clear();
  planner.forget_plans();
  planner.rest();
  state.rest();
}

void Trainer::Core::pause() {
  require(!is_torn_, "swapping failed within an update, so the weights are not whole; load the last checkpoint");
  planner.rest();
  state.rest();
}

void Trainer::Core::count_data(int64_t batches, int64_t bytes) {
  if (planner.budget() && (batches > held_batches_ || bytes > held_data_)) drop_plans();
  held_batches_ = batches;
  held_data_ = bytes;
}

std::optional<int64_t> Trainer::Core::spare_memory() {
  if (!planner.budget()) return std::nullopt;
  drop_plans();
  const std::vector<int64_t> sizes = state.holdings(false).state;
  return planner.budget().value_or(0) - std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}

void Trainer::Core::keep_best_values() {
  if (recipe.parameters[0].best) return;
  if (planner.budget()) drop_plans();
  for (Parameter& parameter : recipe.parameters) parameter.best.emplace(parameter.value.type(), nullptr);
  state.stream_if_crowded();
  state.provide();
}

// Whether the samples are independent is found out later, and only if that matters.
bool Trainer::Core::can_split(Purpose purpose, const Batch& batch, bool on_features) const {
  if (on_features || purpose == Purpose::gradients) return false;
  const auto is_statistic = [](const Weight& weight) { return weight.role == Weight::Role::statistic; };
  if (purpose == Purpose::step && recipe.has_live_batch_norm && std::ranges::any_of(tunable.weights(), is_statistic))
    return false;
  const auto leads = [&](const Tensor& label) {
    return !label.shape().empty() && label.shape()[0] == batch_size_of(inputs, batch.inputs);
  };
  return purpose == Purpose::predict || (has_losses_on_outputs() && std::ranges::all_of(batch.labels, leads));
}

Batch Trainer::Core::part_of(const Batch& batch, int64_t part, int64_t parts) const {
  Batch own;
  for (size_t i = 0; i < batch.inputs.size(); ++i)
    own.inputs.push_back(part_of_batch(batch.inputs[i], part, parts > 1 && has_batch(inputs[i]) ? parts : 1));
  for (const Tensor& label : batch.labels) own.labels.push_back(part_of_batch(label, part, parts));
  return own;
}

PlanRequest Trainer::Core::request_for(Purpose purpose, const Batch& batch, bool on_features,
                                       const std::vector<std::string>& names, StepBinding& binding) {
  if (!on_features) check_inputs(batch.inputs);
  const auto labels = purpose == Purpose::predict ? 0 : std::ranges::count_if(recipe.options.losses, takes_label);
  require(std::ssize(batch.labels) == labels, "its losses take {} label tensor(s), but got {}", labels,
          batch.labels.size());
  PlanRequest request = {.has_gradients = purpose >= Purpose::gradients};
  request.build = [=, this, &batch, &names, &binding](Graph& graph, int64_t parts) {
    binding = StepBinding::build(graph, recipe, models_[on_features ? 1 : 0].value(), purpose, part_of(batch, 0, parts),
                                 parts, names);
    Holdings holdings = state.holdings(purpose == Purpose::step && parts > 1);
    holdings.first_state = batch.inputs.size() + batch.labels.size();
    holdings.entries = kParsedCopies * models_[0].value().source().entries;
    holdings.data = held_data_ + held_batches_ * bytes_of(batch);
    for (const Node* output : graph.outputs()) holdings.data += 2 * parts * output->input(0).type().bytes();
    for (const auto& [name, value] : frozen_changes) holdings.model += value->type().bytes();
    return holdings;
  };
  if (can_split(purpose, batch, on_features)) request.batch = batch_size_of(inputs, batch.inputs);
  request.has_independent_samples = [this, &batch] {
    return has_independent_samples(inputs, batch.inputs, [&](const auto& given) { return predict(given); });
  };
  request.drop_plans = [this] { drop_plans(); };
  request.provide_state = [this, purpose](int64_t parts) {
    for (Parameter& parameter : recipe.parameters) {
      if (purpose == Purpose::step && parts > 1 && parameter.is_trained && !parameter.gradient_sum)
        parameter.gradient_sum.emplace(parameter.value.type(), nullptr);
    }
    state.rest();
    state.provide();
  };
  return request;
}

MemoryReport Trainer::Core::memory(const Batch& batch, bool on_features) {
  Graph graph;
  StepBinding binding;
  return planner.predict(request_for(Purpose::step, batch, on_features, {}, binding), graph).memory;
}

StepPlan& Trainer::Core::plan_for(Purpose purpose, const Batch& batch, bool on_features,
                                  const std::vector<std::string>& names) {
  if (is_torn_) pause();
  Digest key = Digest{}.then(purpose, on_features, batch.inputs.size());
  for (const auto* tensors : {&batch.inputs, &batch.labels}) {
    for (const Tensor& tensor : *tensors) key = key.then(tensor.dtype(), tensor.shape());
  }
  for (const std::string& name : names) key = key.then(name);
  if (const auto found = std::ranges::find(plans_, key, &std::pair<Digest, StepPlan>::first); found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return found->second;
  }
  StepBinding binding;
  FittedPlan fitted = planner.plan(request_for(purpose, batch, on_features, names, binding));
  if (plans_.size() == kMaxPlans) plans_.pop_back();
  StepPlan& plan = plans_.emplace_front(key, StepPlan{std::move(fitted), std::move(binding)}).second;
  plan.results = {plan.plan.output_types().begin(), plan.plan.output_types().end()};
  return plan;
}

void Trainer::Core::check_labels(const StepPlan& plan, const Batch& batch, const SamplePlace& place) const {
  size_t next = 0;
  for (const Loss& loss : recipe.options.losses) {
    if (!takes_label(loss)) continue;
    if (const std::optional<LabelFault> fault = find_fault(loss, plan.classes[next], batch.labels[next]))
      fail("{}: {} of output '{}'", place ? place(fault->sample) : text("sample {} of the batch", fault->sample),
           fault->cause, loss.output);
    ++next;
  }
}

void Trainer::Core::set_shares(const StepPlan& plan, const Batch& batch, const Batch& part) {
  size_t next = 0;
  for (size_t i = 0; i < recipe.options.losses.size(); ++i) {
    const Loss& loss = recipe.options.losses[i];
    const auto mass = [&](const Batch& of) { return mass_of(loss, plan.classes[next], of.labels[next]); };
    set(recipe.controls.shares[i], takes_label(loss) ? mass(part) / std::max(mass(batch), 1e-30)
                                                     : 1 / static_cast<double>(plan.memory.micro_batches));
    next += takes_label(loss) ? 1 : 0;
  }
}

void Trainer::Core::set_controls(int64_t part, bool is_last) {
  const Controls& controls = recipe.controls;
  write_rates(controls.rates, recipe.update, learning_rate(), progress.updates);
  const int64_t steps = progress.accumulated + 1;
  set(controls.loss_scale, progress.loss_scale);
  set(controls.gradient_factor,
      !is_last || steps < recipe.options.accumulate ? NAN : 1 / (progress.loss_scale * static_cast<double>(steps)));
  set(controls.keeps_sums, progress.accumulated > 0 || part > 0 ? 1 : 0);
  controls.random_step.values<int64_t>()[0] = static_cast<int64_t>(Digest{}.then(progress.seed, progress.steps).low);
  controls.random_step.values<int64_t>()[1] = part;
}

// The sums of an update cannot give back a micro-batch, so a step that fails after its first one starts the update
// anew.
Tally Trainer::Core::run(StepPlan& plan, Purpose purpose, const Batch& batch, double* seconds) {
  const int64_t parts = plan.memory.micro_batches;
  const uint64_t stops_at_start = stop_requests.load();
  const bool has_shape = !batch.inputs.empty() && !batch.inputs[0].shape().empty();
  Tally tally = {has_shape ? static_cast<double>(batch.inputs[0].shape()[0]) : 1};
  for (int64_t part = 0; part < parts; ++part) {
    const Batch own = part_of(batch, part, parts);
    std::ranges::copy(own.labels, std::ranges::copy(own.inputs, plan.arguments.begin()).out);
    std::vector<Tensor> cut;
    for (size_t i = 0; purpose == Purpose::predict && i < plan.results.size(); ++i)
      cut.push_back(part_of_batch(plan.results[i], part, parts));
    if (parts > 1 && purpose != Purpose::predict) set_shares(plan, batch, own);
    if (purpose >= Purpose::gradients) set_controls(part, part + 1 == parts);
    const bool adds_to_update = purpose == Purpose::step && part > 0 && progress.accumulated > 0;
    RunContext context(planner.threads);
    context.cancellations = adds_to_update ? nullptr : &stop_requests;
    context.cancellations_at_start = stops_at_start;
    try {
      const RunFloatMode mode;
      plan.plan.run(plan.arguments, purpose == Purpose::predict ? cut : plan.results, planner.workspace, context,
                    seconds);
    } catch (const Error&) {
      is_torn_ = context.has_changed_inputs && part + 1 == parts;
      if (adds_to_update || context.has_changed_inputs) progress.accumulated = 0;
      throw;
    }
    if (purpose == Purpose::predict) continue;
    const auto scalar = [&](StepPlan::Scalar which) { return plan.results[which].values<float>()[0]; };
    tally.add({0, scalar(StepPlan::kLoss) * tally.samples, scalar(StepPlan::kCorrect), scalar(StepPlan::kCounted)});
    if (std::isfinite(tally.loss)) continue;
    if (adds_to_update) progress.accumulated = 0;
    break;
  }
  return tally;
}

}  // namespace dunnock
