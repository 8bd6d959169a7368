// A training recipe. docs/recipes.md lists its keys.
#pragma once

#include "core/settings.h"
#include "dunnock/train.h"

namespace dunnock::cli {

class Recipe {
 public:
  // Checks the keys of all tables but the model's and the data's.
  explicit Recipe(const std::filesystem::path& path);

  // Paths count from the recipe's folder.
  std::filesystem::path resolve(const std::string& path) const;
  Model model() const;

  Settings keys;
  TrainerOptions trainer;
  FitOptions fit;
  bool fits_head_to_data;
  bool is_for_language;  // Its model is a folder or a GGUF file.
  std::filesystem::path output;

 private:
  std::filesystem::path folder_;
};

}  // namespace dunnock::cli
