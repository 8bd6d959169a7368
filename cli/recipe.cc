#include "recipe.h"

#define TOML_HEADER_ONLY 1
#include <toml++/toml.h>

#include <sstream>

#include "core/check.h"
#include "core/file_bytes.h"
#include "formats/language_model.h"
#include "formats/layer_list.h"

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
  require(file.view().find('\0') == std::string_view::npos, "it is not UTF-8 text; save it as UTF-8");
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

Loss read_loss(const Settings& keys) {
  keys.allow("type output weight label_smoothing class_weights ignore_index class_axis");
  const std::vector<double> weights = keys.reals("class_weights");
  Loss loss = {keys.word("type", Loss().kind),   keys.word("output", ""),
               keys.real("weight", 1),           keys.real("label_smoothing", 0),
               {weights.begin(), weights.end()}, keys.integer("ignore_index", Loss().ignore_index, INT64_MIN)};
  if (keys.has("class_axis"))
    loss.class_axis =
        static_cast<int>(std::min<int64_t>(keys.integer("class_axis", 0, -Dims::kCapacity), Dims::kCapacity));
  return loss;
}

template <class Adaptive>
Adaptive read_adam(const Settings& keys) {
  keys.allow("type lr betas eps weight_decay");
  const Adaptive usual;
  const std::vector<double> betas =
      keys.has("betas") ? keys.reals("betas") : std::vector{usual.betas.first, usual.betas.second};
  require(betas.size() == 2, "{}: it must be two numbers", keys.place("betas"));
  return {keys.real("lr", usual.lr),
          {betas[0], betas[1]},
          keys.real("eps", usual.eps),
          keys.real("weight_decay", usual.weight_decay)};
}

Optimizer read_optimizer(const Settings& keys) {
  require(!keys.has("learning_rate"), "{}: there is no such key; did you mean 'lr'?", keys.place("learning_rate"));
  const int kind = keys.choice("type", "adam adamw sgd");
  if (kind < 2) return kind == 0 ? Optimizer(read_adam<Adam>(keys)) : read_adam<AdamW>(keys);
  keys.allow("type lr momentum weight_decay nesterov");
  return SGD{keys.real("lr", SGD().lr), keys.real("momentum", 0), keys.real("weight_decay", 0),
             keys.flag("nesterov", false)};
}

Schedule read_schedule(const Settings& keys) {
  // Each kind takes only the keys that it reads.
  constexpr std::string_view kKeys[] = {"", "step_size gamma", "gamma", "steps final_factor", "steps final_factor"};
  keys.allow(text("type warmup_steps {}", kKeys[keys.choice("type", "constant step exponential linear cosine")]));
  const std::string kind = keys.word("type", "constant");
  return {kind,
          keys.integer("warmup_steps", 0),
          keys.integer("steps", 0),
          keys.real("final_factor", 0),
          keys.integer("step_size", 0),
          keys.real("gamma", kind == "exponential" ? std::nullopt : std::optional(Schedule().gamma))};
}

TrainerOptions read_trainer(const Settings& keys) {
  TrainerOptions options = {.optimizer = read_optimizer(keys.table("optimizer")),
                            .schedule = read_schedule(keys.table("schedule")),
                            .biases_only = keys.flag("biases_only", false),
                            .head = keys.has_word("head") ? keys.choice("head", "data") : keys.integer("head", 0),
                            .clip_norm = keys.real("clip_norm", 0),
                            .accumulate = keys.integer("accumulate", 1, 1),
                            .seed = static_cast<uint64_t>(keys.integer("seed", 0)),
                            .threads = static_cast<int>(std::min<int64_t>(keys.integer("threads", 0), INT32_MAX)),
                            .precision = keys.word("precision", "fp32")};
  if (keys.has_word("loss")) {
    options.losses[0].kind = keys.word("loss");
  } else if (keys.has("loss")) {
    options.losses.clear();
    std::ranges::transform(keys.tables("loss"), std::back_inserter(options.losses), read_loss);
  }
  if (keys.has_word("memory_budget")) {
    options.memory_budget = with_context([&] { return keys.place("memory_budget"); },
                                         [&] { return parse_bytes(keys.word("memory_budget")); });
  } else if (keys.has("memory_budget")) {
    options.memory_budget = keys.integer("memory_budget");
  }
  if (keys.has("trainable")) options.trainable = keys.words("trainable");
  if (keys.has("backends")) options.backends = keys.words("backends");
  options.strict = keys.flag("strict", false);
  for (const Settings& rule : keys.tables("place")) {
    rule.allow("nodes backend");
    for (const std::string& glob : rule.words("nodes")) options.placements.emplace_back(glob, rule.word("backend"));
  }
  for (const std::string& backend : keys.table("backend_options").keys()) {
    const Settings own = keys.table("backend_options").table(backend);
    for (const std::string& key : own.keys()) options.backend_options[text("{}.{}", backend, key)] = own.word(key);
  }
  if (keys.has("live_batch_norm")) options.live_batch_norm = keys.flag("live_batch_norm", false);
  if (const Settings lora = keys.table("lora"); keys.has("lora")) {
    lora.allow("rank alpha targets");
    options.lora = {lora.integer("rank", Lora().rank, 1), lora.real("alpha", Lora().alpha),
                    lora.has("targets") ? lora.words("targets") : Lora().targets};
  }
  return options;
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
  if (is_for_language)
    keys.allow(
        "model output data validation optimizer schedule lora quantize epochs batch_size clip_norm checkpoint_steps "
        "seed threads memory_budget swap_dir");
  else
    keys.allow(
        "model output data validation loss optimizer schedule lora epochs batch_size trainable biases_only head "
        "live_batch_norm "
        "clip_norm accumulate monitor patience keep_best cache_features checkpoint_steps seed threads backends "
        "strict place backend_options precision memory_budget swap_dir");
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
