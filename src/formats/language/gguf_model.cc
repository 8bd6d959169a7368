// Reads the settings of a GGUF model, and its other parts if it is split.
#include "core/check.h"
#include "formats/language/source.h"

namespace dunnock::language {
namespace {

void add_parts(const std::filesystem::path& first, const Gguf& file, Source& source) {
  const int64_t count = file.integer("split.count", 1);
  if (count <= 1) return;
  const auto ending = [&](int64_t part) { return text("-{:05}-of-{:05}.gguf", part, count); };
  require(file.integer("split.no", 0) == 0 && first.native().ends_with(ending(1)),
          "it is one of {} parts; give the one whose name ends in {}", count, ending(1));
  for (int64_t part = 2; part <= count; ++part) {
    const std::filesystem::path path =
        first.native().substr(0, first.native().size() - ending(1).size()) + ending(part);
    Gguf next = with_context([&] { return text("its shard {}", path.filename().string()); },
                             [&] { return Gguf(FileBytes::map(path)); });
    source.model.file_bytes += std::ssize(next.file.view());
    source.tensors.merge(next.tensors);
  }
}

}  // namespace

Source read_gguf(const std::filesystem::path& path) {
  const FileBytes bytes = FileBytes::map(path);
  require(bytes.view().starts_with("GGUF"),
          "not a GGUF file; a language model is one of those, or a folder with config.json");
  Gguf file(bytes);
  Source source;
  LanguageModel& model = source.model;
  model.file = bytes;
  model.file_bytes = std::ssize(bytes.view());
  source.tensors = std::move(file.tensors);
  add_parts(path, file, source);

  const std::string_view family = file.word("general.architecture");
  if (family != "llama" && family != "qwen2" && family != "qwen3" && family != "qwen3moe")
    unsupported("the architecture '{}' is not supported; llama, qwen2, qwen3 and qwen3moe are", family);
  const auto key = [&](std::string_view name) { return text("{}.{}", family, name); };
  source.layers = file.integer(key("block_count"));
  source.has_tied_head = !source.tensors.contains("output.weight");
  source.has_interleaved_heads = family == "llama";
  model.heads = file.integer(key("attention.head_count"));
  model.cache_heads = file.integer(key("attention.head_count_kv"), model.heads);
  model.head_size = file.integer(key("attention.key_length"), file.integer(key("rope.dimension_count"), 0));
  if (file.integer(key("rope.dimension_count"), model.head_size) != model.head_size)
    unsupported("a rotation of only a part of each head is not supported");
  model.context = file.integer(key("context_length"));
  if (const int64_t window = file.integer(key("attention.sliding_window"), 0); window > 0)
    model.context = std::min(model.context, window);
  model.experts_used = file.integer(key("expert_used_count"), 0);
  model.normalizes_experts = file.integer(key("expert_weights_norm"), 1) != 0;
  model.epsilon = static_cast<float>(file.real(key("attention.layer_norm_rms_epsilon")));

  source.rope_base = file.real(key("rope.freq_base"), 10000);
  const std::string_view scaling = file.word(key("rope.scaling.type"), "linear");
  if (scaling != "none" && scaling != "linear")
    unsupported("the rope scaling '{}' is not supported; linear and llama3 are", scaling);
  const double factor = file.real(key("rope.scaling.factor"), file.real(key("rope.scale_linear"), 0));
  if (scaling == "linear" && factor != 0) source.rope_divisor = [factor](double) { return factor; };

  for (const char* kind : {"eos", "eot", "eom"}) {
    if (const int64_t id = file.integer(text("tokenizer.ggml.{}_token_id", kind), -1); id >= 0)
      model.stop_tokens.push_back(id);
  }
  // The settings have room for only one end of each kind, and models end with any of these.
  int64_t id = 0;
  file.for_words("tokenizer.ggml.tokens", [&](std::string_view token) {
    for (const std::string_view end : {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>"}) {
      if (token == end) model.stop_tokens.push_back(id);
    }
    ++id;
  });
  model.is_gguf = true;
  bytes.release(bytes.view());
  return source;
}

}  // namespace dunnock::language
