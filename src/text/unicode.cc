#include "text/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>

#include "core/check.h"

namespace dunnock::unicode {
namespace {

const uint8_t* bytes_of(std::string_view characters) {
  return reinterpret_cast<const uint8_t*>(characters.data());
}

// Negative if there is no whole character.
int64_t first_size(std::string_view bytes, int32_t code_point = 0) {
  return utf8proc_iterate(bytes_of(bytes), std::ssize(bytes), &code_point);
}

// True if more bytes could make it one character.
bool is_unfinished(std::string_view start) {
  return std::ranges::any_of(std::string_view("\x80\xbf"), [&](char filler) {
    return first_size(std::string(start).append(3, filler)) > std::ssize(start);
  });
}

std::string describe(int error) {
  std::array<uint8_t, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// PCRE2's \s has U+180E too, which is not white space in Unicode.
std::string translate(std::string_view source) {
  std::string result;
  bool is_in_class = false;
  for (size_t i = 0; i < source.size();) {
    const std::string_view unit = source.substr(i, source[i] == '\\' ? 2 : 1);
    is_in_class = unit == "[" || (is_in_class && unit != "]");
    constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";
    result += unit == "\\s"                   ? text(is_in_class ? "{}" : "[{}]", kSpaces)
              : unit == "\\S" && !is_in_class ? text("[^{}]", kSpaces)
                                              : std::string(unit);
    i += unit.size();
  }
  return result;
}

}  // namespace

void check(std::string_view characters) {
  for (size_t i = 0; i < characters.size();) {
    const int64_t size = first_size(characters.substr(i));
    require(size > 0, "the text is not UTF-8 at byte {}; save it as UTF-8", i + 1);
    i += size;
  }
}

std::string take_characters(std::string& bytes, bool is_last) {
  std::string result;
  std::string_view rest = bytes;
  while (!rest.empty() && (is_last || rest.size() > 3 || !is_unfinished(rest))) {
    int64_t size = first_size(rest);
    result += size > 0 ? rest.substr(0, size) : "\ufffd";
    if (size < 0) {
      for (size = 1; size < std::ssize(rest) && is_unfinished(rest.substr(0, size + 1));) ++size;
    }
    rest.remove_prefix(size);
  }
  bytes = std::string(rest);
  return result;
}

void for_code_points(std::string_view characters, const std::function<void(int32_t)>& visit) {
  for (int32_t code_point = 0; !characters.empty(); visit(code_point)) {
    const int64_t size = utf8proc_iterate(bytes_of(characters), std::ssize(characters), &code_point);
    require(size > 0, "a token is not UTF-8");
    characters.remove_prefix(size);
  }
}

std::string normalize(std::string_view characters, std::string_view form) {
  const int options = UTF8PROC_STABLE | (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (form.size() == 4 ? UTF8PROC_COMPAT : 0);
  uint8_t* result = nullptr;
  const int64_t size =
      utf8proc_map(bytes_of(characters), std::ssize(characters), &result, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(result, std::free);
  require(size >= 0, "the text cannot be normalised: {}", utf8proc_errmsg(size));
  return {result, result + size};
}

Pattern::Pattern(std::string_view source) {
  const std::string translated = translate(source);
  int error = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(bytes_of(translated), translated.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C,
                            &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) unsupported("the pattern '{}' is not supported: {}", source, describe(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Pattern::split(std::string_view characters, const std::function<void(std::string_view, bool)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  size_t done = 0;
  while (done < characters.size()) {
    const int found = pcre2_match(code_.get(), bytes_of(characters), characters.size(), done,
                                  PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (found == PCRE2_ERROR_NOMATCH) return visit(characters.substr(done), false);
    if (found < 0) fail("the text cannot be split into words: {}", describe(found));
    const size_t* ends = pcre2_get_ovector_pointer(match.get());
    if (ends[0] > done) visit(characters.substr(done, ends[0] - done), false);
    visit(characters.substr(ends[0], ends[1] - ends[0]), true);
    done = ends[1];
  }
}

}  // namespace dunnock::unicode
