// Reads a Hugging Face folder: config.json, and one or more safetensors files.
#include <numbers>
#include <set>

#include "core/check.h"
#include "core/settings.h"
#include "formats/language/source.h"
#include "formats/safetensors.h"

namespace dunnock::language {
namespace {

namespace fs = std::filesystem;

void read_rope(const Settings& config, Source& source) {
  const Settings rope = config.table(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  source.rope_base =
      rope.real("rope_theta", config.table("rope_parameters").real("rope_theta", config.real("rope_theta", 10000)));
  if (rope.real("partial_rotary_factor", config.real("partial_rotary_factor", 1)) != 1)
    unsupported("a rotation of only a part of each head is not supported");
  const std::string kind = rope.word("rope_type", rope.word("type", "default"));
  if (kind == "default") return;
  if (kind != "linear" && kind != "llama3")
    unsupported("the rope scaling '{}' is not supported; linear and llama3 are", kind);
  const double factor = rope.real("factor");
  source.rope_divisor = [factor](double) { return factor; };
  if (kind == "linear") return;
  // Slow frequencies are divided by the factor, fast ones stay, and those between are blended.
  source.rope_divisor = [factor, low = rope.real("low_freq_factor"), high = rope.real("high_freq_factor"),
                         length = rope.real("original_max_position_embeddings")](double frequency) {
    const double kept = std::clamp((length * frequency / (2 * std::numbers::pi) - low) / (high - low), 0.0, 1.0);
    return 1 / ((1 - kept) / factor + kept);
  };
}

void read_config(const Settings& config, Source& source) {
  const std::string family = config.word("model_type");
  if (family != "llama" && family != "qwen2" && family != "qwen3" && family != "qwen3_moe")
    unsupported("the architecture '{}' is not supported; llama, qwen2, qwen3 and qwen3_moe are", family);
  if (config.word("hidden_act", "silu") != "silu")
    unsupported("the activation '{}' is not supported", config.word("hidden_act"));
  if (config.has("quantization_config"))
    unsupported("quantization_config is not supported; use float weights, or a GGUF file");
  LanguageModel& model = source.model;
  source.layers = config.integer("num_hidden_layers");
  source.has_tied_head = config.flag("tie_word_embeddings", false);
  model.heads = config.integer("num_attention_heads");
  model.cache_heads = config.integer("num_key_value_heads", model.heads);
  model.head_size = config.integer("head_dim", family == "qwen3" ? 128 : 0);
  model.context = config.integer("max_position_embeddings", family == "llama" ? 2048 : 32768);
  // Within the window, such attention is the usual one.
  if (config.flag("use_sliding_window", false))
    model.context = std::min(model.context, config.integer("sliding_window", 4096));
  model.experts_used = config.integer("num_experts_per_tok", 8);
  model.normalizes_experts = config.flag("norm_topk_prob", false);
  model.epsilon = static_cast<float>(config.real("rms_norm_eps", 1e-6));
  read_rope(config, source);
}

std::set<std::string> shards_of(const fs::path& folder) {
  const fs::path index = folder / "model.safetensors.index.json";
  if (fs::exists(folder / "model.safetensors") || !fs::exists(index)) return {"model.safetensors"};
  const Settings places = Settings::load(index).table("weight_map");
  std::set<std::string> names;
  for (const std::string& tensor : places.keys()) {
    const std::string name = *names.insert(places.word(tensor)).first;
    require(!name.contains('/'), "its shard {} lies outside the folder", name);
  }
  return names;
}

void add_shard(const fs::path& path, Source& source) {
  const FileBytes file = FileBytes::map(path);
  if (source.model.file_bytes == 0) source.model.file = file;
  source.model.file_bytes += std::ssize(file.view());
  for (const auto& [name, constant] : Safetensors::parse(file).tensors) {
    const TensorType& type = constant->type();
    if (!is_float(type.dtype) || type.dtype == DType::f64 || type.shape.empty() || type.elements() == 0)
      unsupported("tensor '{}' is {}", name, type);
    const Encoding encoding = type.dtype == DType::f32   ? Encoding::f32
                              : type.dtype == DType::f16 ? Encoding::f16
                                                         : Encoding::bf16;
    // A small tensor has left its file already.
    const FileBytes home = constant->is_in_file() ? file : FileBytes::copy_of(constant->get().bytes());
    const std::string_view bytes = constant->is_in_file() ? constant->source()->bytes : home.view();
    // Older files store what the settings give.
    if (!name.ends_with("rotary_emb.inv_freq"))
      source.tensors[name] = StoredMatrix(encoding, type.shape[type.shape.size() - 1], home, bytes);
  }
  file.release(file.view());
}

}  // namespace

Source read_folder(const fs::path& folder) {
  Source source;
  const Settings config = Settings::load(folder / "config.json");
  with_context([] { return "config.json"; }, [&] { read_config(config, source); });
  const auto add_stops = [&](const Settings& settings) {
    source.model.stop_tokens.append_range(settings.dims("eos_token_id", 0));
  };
  add_stops(config);
  if (const fs::path path = folder / "generation_config.json"; fs::exists(path)) add_stops(Settings::load(path));
  const std::set<std::string> shards = shards_of(folder);
  for (const std::string& name : shards)
    with_context([&] { return shards.size() > 1 ? text("its shard {}", name) : name; },
                 [&] { add_shard(folder / name, source); });
  return source;
}

}  // namespace dunnock::language
