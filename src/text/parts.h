// What a Tokenizer consists of, and where that comes from.
#pragma once

#include "dunnock/generator.h"
#include "formats/gguf.h"
#include "text/unicode.h"
#include "text/vocabulary.h"

namespace dunnock {

struct Tokenizer::Parts {
  // These two throw without the path.
  static Parts of_folder(const std::filesystem::path& folder);
  static Parts of_gguf(const Gguf& file);
  // The content of tokenizer.json.
  static Parts of_json(std::string_view json);

  // `finds_special` is false for text that must stay text.
  void encode(std::string_view characters, bool finds_special, TokenIds& ids) const;

  std::string label;
  Vocabulary vocabulary;
  std::vector<std::string> normal_forms;
  std::vector<unicode::Pattern> patterns;  // Each splits the pieces of the one before.
  TokenIds prefix;
  TokenIds suffix;
  int64_t end_token = -1;
  std::string chat_template;
};

// GPT-2's words, which many later tokenisers use too.
constexpr std::string_view kUsualWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

}  // namespace dunnock
