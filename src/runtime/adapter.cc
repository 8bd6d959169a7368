#include "runtime/adapter.h"

#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/settings.h"
#include "dunnock/ops.h"
#include "eval/known.h"
#include "formats/model_source.h"
#include "runtime/export.h"
#include "runtime/micro_batches.h"

namespace dunnock {
namespace {

constexpr int64_t kFormatVersion = 1;
constexpr const char* kDescription = "dunnock";

Adaptation read_description(const Settings& description, const std::string& base) {
  const int64_t version = description.integer("version");
  if (version > kFormatVersion)
    unsupported("it has format version {}, but this Dunnock reads up to {}; upgrade Dunnock", version, kFormatVersion);
  require(description.word("base") == base,
          "it was trained on another model: that had the hash {}, and this one has {}", description.word("base"), base);
  Adaptation adaptation = {description.integer("head")};
  if (const Settings lora = description.table("lora"); description.has("lora"))
    adaptation.lora = {lora.integer("rank"), lora.real("alpha"), lora.words("targets")};
  return adaptation;
}

// A TFLite file becomes ONNX with a batch of one, which is opened again where the graph allows it.
Tunable with_batch_of(const Model& original, const Tunable& model) {
  if (original.inputs().empty() || !has_batch(original.inputs()[0])) return model;
  try {
    return model.with_open_batch().value_or(model);
  } catch (const Error&) {
    return model;
  }
}

}  // namespace

ConstantPtr as_floats(const ConstantPtr& value) {
  Graph graph;
  return constant_of(cast(graph.add_constant(value), DType::f32));
}

Tensor copy_as_floats(const ConstantPtr& value) {
  const Tensor tensor = as_floats(value)->get();
  return Tensor::copy_of(tensor.type(), tensor.bytes());
}

std::string base_hash(const Model& model) {
  Digest digest;
  for (const auto& [name, value] : model.source().stored_tensors()) {
    digest = digest.then(name, to_string(value->type()));
    if (!model.source().is_built) value->stream([&](std::string_view bytes) { digest = digest.then(bytes); });
  }
  return text("{:016x}{:016x}", digest.high, digest.low);
}

TunedWeights TunedWeights::read(const std::filesystem::path& path, const std::string& base) {
  TunedWeights result = {.rest = Safetensors::parse(FileBytes::map(path))};
  if (result.rest.metadata.contains(kDescription))
    result.adaptation = read_description(Settings::parse(result.rest.metadata[kDescription]), base);
  for (auto& [name, value] : result.rest.tensors) {
    if (!is_float(value->type().dtype)) continue;
    value = as_floats(value);
    if (!name.starts_with(kStatePrefix)) result.values[name] = value;
  }
  return result;
}

Safetensors TunedWeights::file(const std::string& base) const {
  nlohmann::json description = {{"version", kFormatVersion}, {"base", base}, {"head", adaptation.head}};
  if (const std::optional<Lora>& lora = adaptation.lora)
    description["lora"] = {{"rank", lora->rank}, {"alpha", lora->alpha}, {"targets", lora->targets}};
  return {values, {{kDescription, description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)}}};
}

void TunedWeights::check_against(const Tunable& model) const {
  require(!values.empty(), "it holds no float weights");
  std::vector<std::string> names;
  std::ranges::transform(model.weights(), std::back_inserter(names), &Weight::name);
  for (const auto& [name, value] : values) {
    const auto weight = std::ranges::find(model.weights(), name, &Weight::name);
    if (weight == model.weights().end()) fail("the model has no weight '{}'{}", name, suggestion(name, names));
    require(weight->role != Weight::Role::quantized, "weight '{}' is quantised, and cannot be changed", name);
    require(weight->value->type().shape == value->type().shape, "weight '{}' is {}, not {}", name,
            weight->value->type().shape, value->type().shape);
  }
}

Model Model::with_adapter(const std::filesystem::path& path) const {
  const auto place = [&] { return path.string(); };
  return with_context(place, [&] {
    TunedWeights tuned = TunedWeights::read(path, base_hash(*this));
    const Tunable model = as_tunable(*this, tuned.adaptation);
    tuned.check_against(model);
    for (const Weight& weight : model.weights())
      require(!weight.is_new || tuned.values.contains(weight.name), "it lacks the weight '{}'", weight.name);
    // So that the file may be overwritten.
    for (auto& [name, value] : tuned.values) value = Constant::of(copy_as_floats(value));
    return with_batch_of(*this, model).with_values(tuned.values);
  });
}

}  // namespace dunnock
