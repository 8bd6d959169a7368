// UTF-8, normalisation and regular expressions, as the tokeniser needs them.
#pragma once

#include <functional>
#include <memory>
#include <string>

struct pcre2_real_code_8;  // NOLINT(readability-identifier-naming)

namespace dunnock::unicode {

// Throws, with the offset, at a byte that is not UTF-8.
void check(std::string_view characters);
// Takes the whole characters from the front of `bytes`, with U+FFFD for what cannot become one. If it `is_last`, that
// holds for an unfinished character too.
std::string take_characters(std::string& bytes, bool is_last);
// Calls `visit` for each code point of valid text.
void for_code_points(std::string_view characters, const std::function<void(int32_t)>& visit);
// `form` is "NFC", "NFD", "NFKC" or "NFKD".
std::string normalize(std::string_view characters, std::string_view form);

class Pattern {
 public:
  // In the dialect of Hugging Face's tokenisers. Throws if it does not compile.
  explicit Pattern(std::string_view source);

  // Calls `visit` for each match and each stretch between, none of them empty. The text is valid.
  void split(std::string_view characters, const std::function<void(std::string_view, bool is_match)>& visit) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace dunnock::unicode
