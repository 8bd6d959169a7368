#include "core/check.h"
#include "text/chat.h"

namespace dunnock {
namespace {

void encode_words(const Tokenizer::Parts& parts, std::string_view piece, size_t pattern, TokenIds& ids) {
  if (pattern == parts.patterns.size()) return parts.vocabulary.encode_word(piece, ids);
  parts.patterns[pattern].split(piece,
                                [&](std::string_view word, bool) { encode_words(parts, word, pattern + 1, ids); });
}

}  // namespace

void Tokenizer::Parts::encode(std::string_view characters, bool finds_special, TokenIds& ids) const {
  unicode::check(characters);
  size_t start = 0;
  const auto encode_up_to = [&](size_t end) {
    std::string piece(characters.substr(start, end - start));
    for (const std::string& form : normal_forms) piece = unicode::normalize(piece, form);
    encode_words(*this, piece, 0, ids);
  };
  for (size_t i = 0; i < characters.size(); i = std::max(i + 1, start)) {
    const int64_t added = vocabulary.added_at(characters.substr(i), finds_special);
    if (added < 0) continue;
    encode_up_to(i);
    ids.push_back(added);
    start = i + vocabulary.bytes_of(added).size();
  }
  encode_up_to(characters.size());
}

Tokenizer::Tokenizer(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto read = [&] {
    return std::filesystem::is_directory(path, ignored) ? Parts::of_folder(path)
                                                        : Parts::of_gguf(Gguf(FileBytes::map(path), false));
  };
  const auto parts = std::make_shared<Parts>(with_context([&] { return path.string(); }, read));
  parts->label = path.string();
  parts_ = parts;
}

TokenIds Tokenizer::encode(std::string_view text, bool as_sequence) const {
  TokenIds ids = as_sequence ? parts_->prefix : TokenIds();
  parts_->encode(text, true, ids);
  if (as_sequence) ids.append_range(parts_->suffix);
  return ids;
}

TokenIds Tokenizer::encode_chat(const std::vector<Message>& messages, bool asks_reply) const {
  return with_context([&] { return parts_->label; }, [&] { return ChatFormat(*parts_).encode(messages, asks_reply); });
}

std::string Tokenizer::decode(std::span<const int64_t> ids, bool keeps_special) const {
  std::string bytes;
  for (const int64_t id : ids)
    bytes += keeps_special || parts_->vocabulary.kind_of(id) != Vocabulary::Kind::special
                 ? parts_->vocabulary.bytes_of(id)
                 : "";
  return unicode::take_characters(bytes, true);
}

int64_t Tokenizer::end_token() const {
  require(parts_->end_token >= 0, "{}: its tokeniser names no eos_token", parts_->label);
  return parts_->end_token;
}

}  // namespace dunnock
