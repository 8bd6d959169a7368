// A trainer's options as a recipe or the C API gives them. docs/recipes.md lists the keys.
#pragma once

#include "core/settings.h"
#include "dunnock/lora_trainer.h"

namespace dunnock {

constexpr std::string_view kTrainerKeys =
    "loss optimizer schedule lora trainable biases_only head live_batch_norm clip_norm accumulate seed threads "
    "backends strict place backend_options precision memory_budget swap_dir";
constexpr std::string_view kLoraTrainerKeys =
    "optimizer schedule lora quantize clip_norm seed threads memory_budget swap_dir";

// The caller refuses unknown keys.
TrainerOptions read_trainer(const Settings& keys);
LoraTrainerOptions for_lora(const TrainerOptions& options, const Settings& keys);

}  // namespace dunnock
