#include "generate/lora_adapter.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/settings.h"
#include "core/write_file.h"
#include "runtime/adapter.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWeightsFile = "adapter_model.safetensors";
constexpr const char* kSettingsFile = "adapter_config.json";
// The same settings within the weights' file, for when that travels alone.
constexpr const char* kSettingsKey = "dunnock.lora";

nlohmann::json settings_of(const LoraAdapter& adapter) {
  return {{"peft_type", "LORA"}, {"task_type", "CAUSAL_LM"}, {"r", adapter.rank}, {"lora_alpha", adapter.alpha}};
}

void read_settings(const Settings& settings, LoraAdapter& adapter) {
  if (settings.word("peft_type") != "LORA")
    unsupported("adapters of the type {} are not supported; LORA is", settings.word("peft_type"));
  for (const char* key : {"rank_pattern", "alpha_pattern"}) {
    if (!settings.table(key).keys().empty()) unsupported("{} is not supported", key);
  }
  for (const char* key : {"layer_replication", "alora_invocation_tokens"}) {
    if (settings.has(key)) unsupported("{} is not supported", key);
  }
  adapter.rank = settings.integer("r", std::nullopt, 1);
  adapter.alpha = settings.real("lora_alpha") * (settings.flag("use_rslora", false) ? std::sqrt(adapter.rank) : 1);
}

LoraAdapter read_file(const fs::path& path, const LanguageModel& model) {
  LoraAdapter adapter = {.rest = Safetensors::parse(FileBytes::map(path))};
  std::map<std::string, ConstantPtr>& tensors = adapter.rest.tensors;
  const fs::path beside = path.parent_path() / kSettingsFile;
  const bool is_alone =
      adapter.rest.metadata.contains(kSettingsKey) && (path.filename() != kWeightsFile || !fs::exists(beside));
  read_settings(is_alone ? Settings::parse(adapter.rest.metadata[kSettingsKey]) : Settings::load(beside), adapter);
  const auto take = [&](const std::string& name, const Shape& shape) {
    require(tensors.contains(name), "it lacks tensor '{}'", name);
    const ConstantPtr given = tensors.extract(name).mapped();
    require(is_float(given->type().dtype) && given->type().shape == shape,
            "tensor '{}' is {}, but this model needs {}; was it trained on another?", name, given->type(), shape);
    return Constant::of(copy_as_floats(given));  // So that its file may be overwritten.
  };
  for (const DecoderLayer& layer : model.layers) {
    for (const Linear& linear : layer.linears) {
      if (!tensors.contains(LoraAdapter::tensor_name(linear.name, 'A'))) continue;
      adapter.factors[linear.name] = {
          take(LoraAdapter::tensor_name(linear.name, 'A'), {adapter.rank, linear.weights.columns()}),
          take(LoraAdapter::tensor_name(linear.name, 'B'), {linear.weights.rows(), adapter.rank})};
    }
  }
  for (const auto& [name, tensor] : tensors) {
    if (!name.starts_with(kStatePrefix))
      unsupported("its tensor '{}' is not a LoRA factor of one of this model's dense layers", name);
  }
  require(!adapter.factors.empty(), "it has no LoRA factors");
  return adapter;
}

}  // namespace

std::string LoraAdapter::tensor_name(std::string_view linear, char factor) {
  return text("base_model.model.{}.lora_{}.weight", linear, factor);
}

LoraAdapter LoraAdapter::read(const fs::path& path, const LanguageModel& model) {
  std::error_code ignored;
  const fs::path file = fs::is_directory(path, ignored) ? path / kWeightsFile : path;
  return with_context([&] { return file.string(); }, [&] { return read_file(file, model); });
}

Safetensors LoraAdapter::file() const {
  Safetensors all = {{}, {{"format", "pt"}, {kSettingsKey, settings_of(*this).dump()}}};
  for (const auto& [name, pair] : factors)
    all.tensors.insert({{tensor_name(name, 'A'), pair.a}, {tensor_name(name, 'B'), pair.b}});
  return all;
}

void LoraAdapter::save(const fs::path& folder, const LanguageModel& model) const {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "{}: cannot make the folder: {}", folder.string(), error.message());
  nlohmann::json settings = settings_of(*this);
  if (!model.is_gguf) settings["base_model_name_or_path"] = model.label;
  for (const auto& [name, pair] : factors) settings["target_modules"].push_back(name);
  file().save(folder / kWeightsFile);
  write_file(folder / kSettingsFile, {settings.dump(2, ' ', false, nlohmann::json::error_handler_t::replace), "\n"});
}

}  // namespace dunnock
