#include "train/optimizer.h"

#include <numbers>

#include "core/check.h"
#include "core/settings.h"
#include "dunnock/ops.h"
#include "ops/elementwise.h"
#include "runtime/adapter.h"

namespace dunnock {
namespace {

double base_rate(const Optimizer& optimizer) {
  return std::visit([](const auto& settings) { return settings.lr; }, optimizer);
}

UpdateAttributes attributes_of(const SGD& sgd) {
  require(!sgd.nesterov || sgd.momentum > 0, "nesterov needs a momentum");
  return {sgd.nesterov        ? UpdateKind::nesterov
          : sgd.momentum != 0 ? UpdateKind::momentum
                              : UpdateKind::sgd,
          sgd.momentum, 0, 0, sgd.weight_decay};
}

template <class Settings>
UpdateAttributes attributes_of(const Settings& adam) {
  return {std::is_same_v<Settings, Adam> ? UpdateKind::adam : UpdateKind::adamw, adam.betas.first, adam.betas.second,
          adam.eps, adam.weight_decay};
}

}  // namespace

UpdateAttributes update_for(const Optimizer& optimizer) {
  const UpdateAttributes op = std::visit([](const auto& settings) { return attributes_of(settings); }, optimizer);
  for (const auto& [name, value] :
       {std::pair("lr", base_rate(optimizer)), {"eps", op.epsilon}, {"weight_decay", op.decay}})
    require(value >= 0 && std::isfinite(value), "the optimiser's {} must be 0 or more, not {}", name, value);
  for (const double beta : {op.beta1, op.beta2})
    require(beta >= 0 && beta < 1, "the optimiser's momentum and betas must be from 0 up to 1, not {}", beta);
  return op;
}

void validate(const Schedule& schedule) {
  const std::vector<std::string> kinds = {"constant", "step", "exponential", "linear", "cosine"};
  require(std::ranges::contains(kinds, schedule.kind), "the schedule '{}' is none of {}{}", schedule.kind, join(kinds),
          suggestion(schedule.kind, kinds));
  require(schedule.kind != "step" || schedule.step_size > 0, "the schedule 'step' needs a step_size");
  require(schedule.warmup_steps >= 0 && schedule.steps >= 0 && schedule.gamma > 0 && schedule.final_factor >= 0,
          "the schedule's numbers cannot be negative, and its gamma not 0");
}

double learning_rate(const Optimizer& optimizer, const Schedule& schedule, int64_t done) {
  const double rate = base_rate(optimizer);
  if (done < schedule.warmup_steps)
    return rate * static_cast<double>(done + 1) / static_cast<double>(schedule.warmup_steps);
  done -= schedule.warmup_steps;
  if (schedule.kind == "constant") return rate;
  if (schedule.kind == "exponential") return rate * std::pow(schedule.gamma, done);
  if (schedule.kind == "step")
    return rate * std::pow(schedule.gamma, done / schedule.step_size);  // NOLINT(bugprone-integer-division)
  const double share = std::min(
      static_cast<double>(done) / static_cast<double>(std::max<int64_t>(schedule.steps - schedule.warmup_steps, 1)),
      1.0);
  const double left = schedule.kind == "linear" ? 1 - share : (1 + std::cos(std::numbers::pi * share)) / 2;
  return rate * (schedule.final_factor + (1 - schedule.final_factor) * left);
}

void write_rates(const Tensor& rates, const UpdateAttributes& update, double rate, int64_t done) {
  const std::span<float> values = rates.values<float>();
  values[Update::kRate] = static_cast<float>(rate);
  values[Update::kCorrectedRate] = static_cast<float>(rate / (1 - std::pow(update.beta1, done + 1)));
  values[Update::kRootCorrection] = static_cast<float>(std::sqrt(1 - std::pow(update.beta2, done + 1)));
}

std::string moment_name(const UpdateAttributes& update, size_t moment, std::string_view weight) {
  return text("{}{}/{}", kStatePrefix, update.moments() == 1 ? "velocity" : moment == 0 ? "mean" : "square", weight);
}

Value total(Value x) {
  return reshape(reduce_sum(reshape(x, {x.elements()}), {0}), {});
}

Value gradient_norm(Inputs gradients) {
  Value sum;
  for (const Value gradient : gradients) {
    const Value own = total(square(gradient));
    sum = sum ? sum + own : own;
  }
  return sqrt(sum);
}

Value clipped(Value factor, Value norm, double limit) {
  if (limit > 0) factor = factor * minimum(limit / (norm * factor + 1e-6), scalar_like(norm, 1));
  return factor + (norm - norm);
}

}  // namespace dunnock
