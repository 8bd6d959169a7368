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

}  // namespace dunnock
