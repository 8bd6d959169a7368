// The numbers that steer each update.
#pragma once

#include "dunnock/train.h"
#include "ops/update.h"

namespace dunnock {

// Throws at a setting that makes no sense, as does the next.
UpdateAttributes update_for(const Optimizer& optimizer);
void validate(const Schedule& schedule);

inline bool needs_length(const Schedule& schedule) {
  return (schedule.kind == "linear" || schedule.kind == "cosine") && schedule.steps == 0;
}
// For the update that follows `done` others.
double learning_rate(const Optimizer& optimizer, const Schedule& schedule, int64_t done);
// Fills the Rates of that update.
void write_rates(const Tensor& rates, const UpdateAttributes& update, double rate, int64_t done);

// Of a moment in a checkpoint.
std::string moment_name(const UpdateAttributes& update, size_t moment, std::string_view weight);

// The sum of all elements, as a scalar.
Value total(Value x);
// Of all gradients together.
Value gradient_norm(Inputs gradients);
// Lowers the factor of the gradients so that their norm stays within `limit`, unless that is 0. A norm that is not
// finite makes it NaN.
Value clipped(Value factor, Value norm, double limit);

}  // namespace dunnock
