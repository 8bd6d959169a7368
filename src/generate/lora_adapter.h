// LoRA adapters of language models, in the format of Hugging Face's PEFT.
#pragma once

#include "formats/language_model.h"
#include "formats/safetensors.h"

namespace dunnock {

// A layer gains scale * x A' B'.
struct LoraAdapter {
  struct Factors {
    ConstantPtr a;  // float32 [rank, inputs]
    ConstantPtr b;  // float32 [outputs, rank]
  };

  // From a folder, or from a safetensors file that we wrote or that has adapter_config.json beside it. Errors name it.
  static LoraAdapter read(const std::filesystem::path& path, const LanguageModel& model);
  // Has all that read() needs.
  Safetensors file() const;
  // Writes that file and PEFT's settings.
  void save(const std::filesystem::path& folder, const LanguageModel& model) const;

  static std::string tensor_name(std::string_view linear, char factor);
  double scale() const { return alpha / static_cast<double>(rank); }

  int64_t rank = 1;
  double alpha = 0;
  std::map<std::string, Factors> factors;  // By the name of the Linear.
  Safetensors rest = {};                   // What else a checkpoint held.
};

}  // namespace dunnock
