// What checkpoints and adapters have in common: trained weights by name, and what they belong to.
#pragma once

#include "formats/safetensors.h"
#include "formats/tunable.h"

namespace dunnock {

// Checkpoints have more tensors, whose names start with this.
constexpr std::string_view kStatePrefix = "dunnock/";
// Its metadata says under this key how far training had come.
constexpr const char* kProgressKey = "dunnock.progress";

ConstantPtr as_floats(const ConstantPtr& value);
Tensor copy_as_floats(const ConstantPtr& value);

// Follows from the names, types and elements of the model's stored tensors. For a built model, not from the elements.
std::string base_hash(const Model& model);

struct TunedWeights {
  // Throws if the file is of a later format, or belongs to another model than that of this hash.
  static TunedWeights read(const std::filesystem::path& path, const std::string& base);
  // A file with only the weights.
  Safetensors file(const std::string& base) const;
  // Throws unless each value fits a float weight of the model.
  void check_against(const Tunable& model) const;

  Adaptation adaptation;
  WeightValues values;    // In fp32, and in the layout of the model's file.
  Safetensors rest = {};  // What else a file held.
};

}  // namespace dunnock
