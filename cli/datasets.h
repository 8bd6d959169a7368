// The data that a recipe names.
#pragma once

#include "media/image.h"
#include "recipe.h"

namespace dunnock::cli {

// What the training data settles, and the validation data follows.
struct Vocabulary {
  std::vector<std::string> classes;  // Empty if the labels are numbers.
  std::vector<std::string> columns;  // Of a table's inputs.
  int64_t class_count = 0;           // 0 if the labels are not classes.
};

struct RecipeData {
  Dataset training;
  std::optional<Dataset> validation;
  Vocabulary vocabulary;
};

RecipeData open_data(const Recipe& recipe, const std::vector<TensorInfo>& inputs);

// A table with a row for each sample. Its one input is float64[samples, columns].
struct TableData {
  Batch all;
  std::vector<int64_t> lines;
};
TableData read_table(const std::filesystem::path& path, const Settings& keys, bool has_classes, Vocabulary& vocabulary);

}  // namespace dunnock::cli
