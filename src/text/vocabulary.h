// The tokens of a byte-level BPE, and the merges that lead to them.
#pragma once

#include <array>

#include "dunnock/decoder.h"

namespace dunnock {

class Vocabulary {
 public:
  // Those that were added to the BPE are found in the text as they stand. Special ones are also left out of decoded
  // text.
  enum class Kind : uint8_t { unused, merged, added, special };

  // A merged token comes as files spell it, with a printable character for each byte.
  void add(int64_t id, std::string_view spelling, Kind kind);
  // The two parts, with a space between. Earlier merges go first.
  void add_merge(std::string_view spelling);
  // After the last of those two. With `prefers_whole_words`, a word that is a token is not merged from its bytes.
  void finish(bool prefers_whole_words);

  int64_t size() const { return std::ssize(tokens_); }
  // These take any id.
  std::string_view bytes_of(int64_t id) const;
  Kind kind_of(int64_t id) const { return id >= 0 && id < size() ? tokens_[id].kind : Kind::unused; }
  // The longest added token at the start of the text, or -1.
  int64_t added_at(std::string_view characters, bool or_special) const;
  // The added token of this name, or -1.
  int64_t find_added(std::string_view name) const;

  // A byte that has no token is dropped.
  void encode_word(std::string_view word, TokenIds& ids) const;

 private:
  struct Token {
    uint32_t offset = 0;
    uint32_t size = 0;
    Kind kind = Kind::unused;
  };
  struct Merge {
    int32_t left;
    int32_t right;
    int32_t rank;
    int32_t result;
  };

  // In `table_`: that of this token, or an empty one.
  int32_t slot_of(std::string_view bytes) const;
  const Merge* find_merge(int32_t left, int32_t right) const;

  std::string bytes_;
  std::vector<Token> tokens_;
  std::vector<int32_t> table_;  // The tokens, by the hash of their bytes.
  std::array<int32_t, 256> single_bytes_{};
  std::array<std::vector<int32_t>, 256> added_;  // By their first byte, the longest first.
  std::string spelled_merges_;                   // A line for each, until finish().
  std::vector<Merge> merges_;                    // Sorted by their parts.
  std::vector<int32_t> first_merge_;             // For each left part.
  bool prefers_whole_words_ = false;
};

}  // namespace dunnock
