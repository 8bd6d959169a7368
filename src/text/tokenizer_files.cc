// Reads a tokeniser from Hugging Face's files, or from a GGUF file's settings.
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/settings.h"
#include "text/parts.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Kind = Vocabulary::Kind;
using Parts = Tokenizer::Parts;

// Tokens and merges go to the vocabulary as they are parsed, since a tree of them would take ten times the memory.
Settings parse_tokenizer(std::string_view json, Vocabulary& vocabulary) {
  std::array<std::string, 4> keys;  // By depth.
  std::string merge;
  const auto take = [&](int depth, Json::parse_event_t event, const Json& value) {
    require(depth < limits::kNesting, "it is nested too deeply");
    if (event == Json::parse_event_t::key && depth < std::ssize(keys)) keys[depth] = value.get<std::string>();
    if (depth < 3 || keys[1] != "model" || (keys[2] != "vocab" && keys[2] != "merges")) return true;
    if (keys[2] == "vocab" && depth == 3 && value.is_number_integer())
      vocabulary.add(value.get<int64_t>(), keys[3], Kind::merged);
    if (keys[2] == "merges" && value.is_string()) merge += (merge.empty() ? "" : " ") + value.get<std::string>();
    if (depth == 3 && !merge.empty()) vocabulary.add_merge(std::exchange(merge, {}));
    return event == Json::parse_event_t::array_start;
  };
  const Json rest = Json::parse(json, take, false);
  require(rest.is_object(), "it is not a JSON object");
  return Settings::parse(rest.dump());
}

// Calls visit(type, settings) for a stage of the pipeline, or for each in its sequence. That returns false to refuse
// it.
template <class Visit>
void for_stages(const Settings& stage, std::string_view list, Visit visit) {
  if (stage.keys().empty()) return;
  const std::string type = stage.word("type");
  if (type != "Sequence" && !visit(type, stage))
    unsupported("its {} {} is not supported; only byte-level BPE is", stage.path(), type);
  for (const Settings& inner : stage.tables(list)) for_stages(inner, list, visit);
}

void read_splitting(const Settings& file, Parts& parts) {
  bool has_bytes = false;
  for_stages(file.table("pre_tokenizer"), "pretokenizers", [&](const std::string& type, const Settings& stage) {
    if (has_bytes || stage.flag("add_prefix_space", false)) return false;
    has_bytes = type == "ByteLevel";
    if (has_bytes && stage.flag("use_regex", true)) parts.patterns.emplace_back(kUsualWords);
    if (type == "Digits")
      parts.patterns.emplace_back(stage.flag("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
    if (type != "Split") return has_bytes || type == "Digits";
    parts.patterns.emplace_back(stage.table("pattern").word("Regex"));
    return stage.word("behavior") == "Isolated";
  });
  require(parts.patterns.size() <= limits::kNesting, "it has too many patterns");
  if (!has_bytes) unsupported("a BPE of characters, as SentencePiece makes, is not supported; only byte-level BPE is");
}

void read_template(const Settings& stage, Parts& parts) {
  TokenIds* side = &parts.prefix;
  for (const Settings& piece : stage.tables("single")) {
    if (piece.has("Sequence")) {
      side = &parts.suffix;
      continue;
    }
    for (const int64_t id : stage.table("special_tokens").table(piece.table("SpecialToken").word("id")).dims("ids", 0))
      side->push_back(id);
  }
}

void read_config(const Settings& config, Parts& parts) {
  parts.end_token = parts.vocabulary.find_added(
      config.has_table("eos_token") ? config.table("eos_token").word("content") : config.word("eos_token", ""));
  if (config.has_word("chat_template")) return void(parts.chat_template = config.word("chat_template"));
  for (const Settings& named : config.tables("chat_template")) {
    if (named.word("name") == "default") parts.chat_template = named.word("template");
  }
}

}  // namespace

Parts Parts::of_json(std::string_view json) {
  Parts parts;
  const Settings file = parse_tokenizer(json, parts.vocabulary);
  const Settings model = file.table("model");
  if (model.word("type", "BPE") != "BPE")
    unsupported("the tokeniser {} is not supported; only byte-level BPE is", model.word("type"));
  read_splitting(file, parts);
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.word(key, "").empty()) unsupported("its {} is not supported", key);
  }
  for_stages(file.table("normalizer"), "normalizers", [&](const std::string& type, const Settings&) {
    return parts.normal_forms.emplace_back(type) == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD";
  });
  for_stages(file.table("post_processor"), "processors", [&](const std::string& type, const Settings& stage) {
    if (type == "TemplateProcessing") read_template(stage, parts);
    return type == "TemplateProcessing" || type == "ByteLevel";
  });
  for (const Settings& token : file.tables("added_tokens")) {
    for (const char* key : {"lstrip", "rstrip", "single_word"}) {
      if (token.flag(key, false)) unsupported("{} on its token '{}' is not supported", key, token.word("content"));
    }
    parts.vocabulary.add(token.integer("id"), token.word("content"),
                         token.flag("special", false) ? Kind::special : Kind::added);
  }
  parts.vocabulary.finish(model.flag("ignore_merges", false));
  return parts;
}

Parts Parts::of_folder(const fs::path& folder) {
  Parts parts = with_context([] { return "tokenizer.json"; },
                             [&] { return of_json(FileBytes::map(folder / "tokenizer.json").view()); });
  if (const fs::path path = folder / "tokenizer_config.json"; fs::exists(path))
    read_config(Settings::load(path), parts);
  if (const fs::path path = folder / "chat_template.jinja"; fs::exists(path))
    parts.chat_template = FileBytes::map(path).view();
  return parts;
}

// The file has only a name for how it splits words.
Parts Parts::of_gguf(const Gguf& file) {
  const std::string_view model = file.word("tokenizer.ggml.model", "none");
  if (model != "gpt2")
    unsupported("the tokeniser '{}'{} is not supported; only byte-level BPE ('gpt2') is", model,
                model == "llama" ? " (SentencePiece)" : "");
  Parts parts;
  const std::string_view words = file.word("tokenizer.ggml.pre", "gpt-2");
  const bool is_llama = words == "llama-bpe" || words == "llama3" || words == "llama-v3";
  const bool is_qwen = words == "qwen2" || words == "deepseek-r1-qwen";
  if (!is_llama && !is_qwen && words != "smollm" && words != "gpt-2")
    unsupported("the pre-tokeniser '{}' is not supported; llama-bpe, qwen2, smollm and gpt-2 are", words);
  if (is_qwen) parts.normal_forms = {"NFC"};
  if (words == "smollm") parts.patterns.emplace_back(R"(\p{N})");
  parts.patterns.emplace_back(is_llama || is_qwen ? R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})" +
                                                        std::string(is_llama ? "{1,3}" : "") +
                                                        R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"
                                                  : std::string(kUsualWords));

  // Normal, unknown, control, user-defined, unused and byte.
  constexpr Kind kKinds[] = {Kind::merged, Kind::special, Kind::special, Kind::added, Kind::unused, Kind::merged};
  const std::vector<int64_t> kinds = file.integers("tokenizer.ggml.token_type");
  file.for_words("tokenizer.ggml.tokens", [&](std::string_view token) {
    const int64_t id = parts.vocabulary.size();
    parts.vocabulary.add(id, token, kKinds[id < std::ssize(kinds) ? std::clamp<int64_t>(kinds[id], 1, 6) - 1 : 0]);
  });
  file.for_words("tokenizer.ggml.merges", [&](std::string_view merge) { parts.vocabulary.add_merge(merge); });
  parts.vocabulary.finish(is_llama);
  parts.end_token = file.integer("tokenizer.ggml.eos_token_id", -1);
  if (file.integer("tokenizer.ggml.add_bos_token", is_llama ? 1 : 0) != 0)
    parts.prefix = {file.integer("tokenizer.ggml.bos_token_id")};
  if (file.integer("tokenizer.ggml.add_eos_token", 0) != 0) parts.suffix = {parts.end_token};
  parts.chat_template = file.word("tokenizer.chat_template", "");
  file.file.release(file.file.view());
  return parts;
}

}  // namespace dunnock
