// Builds a model from a list of layers, as recipes and Python give them.
#pragma once

#include "core/settings.h"
#include "dunnock/model.h"

namespace dunnock {

// `model` has the keys "input", "layers", and optionally "dtype" and "seed". Its batch is fixed.
Model model_from_layers(const Settings& model, uint64_t seed);

}  // namespace dunnock
