// The history of a training run, for people and for spreadsheets.
#pragma once

#include "dunnock/train.h"

namespace dunnock::cli {

std::string history_as_csv(const std::vector<EpochRecord>& history);
// The loss, and the accuracy if there is one.
std::string history_as_svg(const std::vector<EpochRecord>& history);

}  // namespace dunnock::cli
