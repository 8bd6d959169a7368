#include "recipe.h"

#define TOML_HEADER_ONLY 1
#include <toml++/toml.h>

#include <sstream>

#include "core/check.h"
#include "core/file_bytes.h"
#include "formats/language_model.h"
#include "formats/layer_list.h"
#include "train/trainer_settings.h"

namespace dunnock::cli {
namespace {

void note_lines(const toml::node& node, const std::string& path, Settings::Lines& lines) {
  if (!path.empty()) lines[path] = node.source().begin.line;
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table)
      note_lines(value, text("{}{}{}", path, path.empty() ? "" : ".", key.str()), lines);
  }
  for (size_t i = 0; node.is_array() && i < node.as_array()->size(); ++i)
    note_lines((*node.as_array())[i], text("{}[{}]", path, i + 1), lines);
}

Settings read_toml(const std::filesystem::path& path) {
  const FileBytes file = FileBytes::map(path);
  require(!file.view().contains('\0'), "it is not UTF-8 text; save it as UTF-8");
  try {
    const toml::table table = toml::parse(file.view());
    Settings::Lines lines;
    note_lines(table, "", lines);
    std::ostringstream json;
    json << toml::json_formatter(table);
    return Settings::parse(json.str(), lines);
  } catch (const toml::parse_error& error) {
    fail("line {}: {}", error.source().begin.line, error.description());
  }
}

FitOptions read_fit(const Settings& keys) {
  const Settings data = keys.table("data");
  return {.epochs = keys.integer("epochs", 1, 1),
          .batch_size = keys.integer("batch_size", FitOptions().batch_size, 1),
          .shuffle = data.flag("shuffle", true),
          .flip = data.flag("flip", false),
          .crop = data.integer("crop", 0),
          .monitor = keys.choice("monitor", "loss accuracy") == 0 ? "loss" : "accuracy",
          .patience = keys.integer("patience", 0),
          .keep_best = keys.flag("keep_best", true),
          .cache_features = keys.flag("cache_features", true),
          .checkpoint_steps = keys.integer("checkpoint_steps", 0)};
}

}  // namespace

Recipe::Recipe(const std::filesystem::path& path) : keys(read_toml(path)), folder_(path.parent_path()) {
  is_for_language = keys.has_word("model") && LanguageModel::is_at(resolve(keys.word("model")));
  keys.allow(is_for_language
                 ? text("model output data validation epochs batch_size checkpoint_steps {}", kLoraTrainerKeys)
                 : text("model output data validation epochs batch_size checkpoint_steps monitor patience keep_best "
                        "cache_features {}",
                        kTrainerKeys));
  require(keys.has("model") && keys.has("data"), "a recipe needs a model, and a [data] table");
  require(is_for_language || !keys.table("data").has("text"),
          "{}: text needs a language model, and there is no folder or GGUF file there", keys.place("model"));
  trainer = read_trainer(keys);
  if (keys.has("swap_dir")) trainer.swap_dir = resolve(keys.word("swap_dir"));
  fit = read_fit(keys);
  fits_head_to_data = keys.has_word("head");
  output = resolve(keys.word("output", path.stem().string() + "-run"));
}

std::filesystem::path Recipe::resolve(const std::string& path) const {
  const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe)
  return path.starts_with("~/") && home != nullptr ? std::filesystem::path(home) / path.substr(2) : folder_ / path;
}

Model Recipe::model() const {
  return keys.has_table("model") ? model_from_layers(keys.table("model"), trainer.seed)
                                 : Model::load(resolve(keys.word("model")));
}

}  // namespace dunnock::cli
