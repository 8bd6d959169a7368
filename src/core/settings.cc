#include "core/settings.h"

#include <charconv>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>
#include <utility>

#include "core/check.h"
#include "core/file_bytes.h"

namespace dunnock {
namespace {

using nlohmann::json;

// Longer words are not typed by hand.
constexpr size_t kMaxComparedLength = 200;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t changed =
          diagonal +
          (std::tolower(static_cast<unsigned char>(letter)) == std::tolower(static_cast<unsigned char>(b[j])) ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({changed, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

std::vector<std::string> split_words(std::string_view list) {
  std::istringstream stream{std::string(list)};
  return {std::istream_iterator<std::string>(stream), {}};
}

bool is_whole(const json& value, int64_t lowest) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::floor(number) && number >= static_cast<double>(lowest) && number < 0x1p63;
}

}  // namespace

int64_t parse_bytes(std::string_view size) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},     {"b", 1},    {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"kb", 1e3},
      {"mb", 1e6}, {"gb", 1e9}, {"k", 0x1p10},   {"m", 0x1p20},   {"g", 0x1p30}};
  double number = -1;
  std::string unit(std::from_chars(size.begin(), size.end(), number).ptr, size.end());
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto* found = std::ranges::find(kUnits, unit, &std::pair<std::string_view, double>::first);
  require(found != std::end(kUnits) && number >= 0 && number * found->second < 0x1p62,
          "'{}' is not a size, such as 64MiB, 1.5GB or 65536", size);
  return static_cast<int64_t>(number * found->second);
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  size_t least = std::min(word.size() / 3 + 2, word.size());
  std::string result;
  for (const std::string& candidate : candidates) {
    if (std::max(word.size(), candidate.size()) > kMaxComparedLength) continue;
    const size_t distance = edit_distance(word, candidate);
    if (distance < least) result = text("; did you mean '{}'?", candidate);
    least = std::min(least, distance);
  }
  return result;
}

Settings Settings::parse(std::string_view json_text, Lines lines) {
  std::shared_ptr<const json> value;
  try {
    value = std::make_shared<const json>(json::parse(json_text));
  } catch (const json::exception& error) {
    fail("it is not a JSON object: {}", std::strchr(error.what(), ']') + 2);
  }
  require(value->is_object(), "it is not a JSON object");
  return {value, "", std::make_shared<const Lines>(std::move(lines))};
}

Settings Settings::load(const std::filesystem::path& path) {
  return with_context([&] { return path.filename().string(); }, [&] { return parse(FileBytes::map(path).view()); });
}

std::string Settings::path_of(std::string_view key) const {
  return text("{}{}{}", path_, path_.empty() || key.empty() ? "" : ".", key);
}

std::string Settings::place(std::string_view key) const {
  const auto line = lines_->find(path_of(has(key) ? key : ""));
  return line != lines_->end() ? text("line {}, {}", line->second, path_of(key)) : path_of(key);
}

void Settings::refuse(std::string_view key, std::string_view wanted) const {
  // Printing a list would recurse as deeply as it is nested.
  const json& value = at(key);
  fail("{}: it must be {}, not {}", place(key), wanted,
       value.is_object()  ? "a table"
       : value.is_array() ? "this list"
                          : value.dump());
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> all;
  for (const auto& entry : value_->items()) all.push_back(entry.key());
  return all;
}

void Settings::allow(std::string_view known_keys) const {
  const std::vector<std::string> known = split_words(known_keys);
  for (const std::string& key : keys()) {
    if (std::ranges::contains(known, key)) continue;
    const std::string hint = suggestion(key, known);
    fail("{}: there is no such key{}", place(key), hint.empty() ? "; the keys here are " + join(known) : hint);
  }
}

// clang-format off
bool Settings::has(std::string_view key) const { return value_->contains(key) && !value_->find(key)->is_null(); }
bool Settings::has_list(std::string_view key) const { return has(key) && at(key).is_array(); }
bool Settings::has_table(std::string_view key) const { return has(key) && at(key).is_object(); }
bool Settings::has_word(std::string_view key) const { return has(key) && at(key).is_string(); }
// clang-format on

const json& Settings::at(std::string_view key) const {
  require(has(key), "{}: this key is needed", place(key));
  return *value_->find(key);
}

std::vector<const json*> Settings::list(std::string_view key) const {
  if (!has_list(key)) return has(key) ? std::vector{&at(key)} : std::vector<const json*>();
  std::vector<const json*> entries;
  for (const json& entry : at(key)) entries.push_back(&entry);
  return entries;
}

int64_t Settings::integer(std::string_view key, std::optional<int64_t> fallback, int64_t lowest) const {
  if (fallback && !has(key)) return *fallback;
  if (!is_whole(at(key), lowest))
    refuse(key, lowest == INT64_MIN ? "a whole number" : text("a whole number from {} up", lowest));
  return at(key).get<int64_t>();
}

double Settings::real(std::string_view key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  if (!at(key).is_number()) refuse(key, "a finite number");
  return at(key).get<double>();
}

bool Settings::flag(std::string_view key, bool fallback) const {
  if (has(key) && !at(key).is_boolean()) refuse(key, "true or false");
  return has(key) ? at(key).get<bool>() : fallback;
}

std::string Settings::word(std::string_view key, std::optional<std::string> fallback) const {
  if (fallback && !has(key)) return *fallback;
  if (!at(key).is_string()) refuse(key, "a string");
  return at(key).get<std::string>();
}

std::optional<int64_t> Settings::bytes(std::string_view key) const {
  if (!has_word(key)) return has(key) ? std::optional(integer(key)) : std::nullopt;
  return with_context([&] { return place(key); }, [&] { return parse_bytes(word(key)); });
}

int Settings::choice(std::string_view key, std::string_view options) const {
  const std::vector<std::string> known = split_words(options);
  const std::string given = word(key, known[0]);
  const auto found = std::ranges::find(known, given);
  require(found != known.end(), "{}: '{}' is none of {}{}", place(key), given, join(known), suggestion(given, known));
  return static_cast<int>(found - known.begin());
}

std::vector<double> Settings::reals(std::string_view key) const {
  std::vector<double> values;
  for (const json* entry : list(key))
    entry->is_number() ? values.push_back(entry->get<double>()) : refuse(key, "finite numbers");
  return values;
}

Dims Settings::dims(std::string_view key, int64_t lowest) const {
  Dims values;
  for (const json* entry : list(key)) {
    if (!is_whole(*entry, lowest) || values.size() == Dims::kCapacity)
      refuse(key, text("a few whole numbers from {} up", lowest));
    values.push_back(entry->get<int64_t>());
  }
  return values;
}

std::vector<std::string> Settings::words(std::string_view key) const {
  std::vector<std::string> values;
  for (const json* entry : list(key))
    entry->is_string() ? values.push_back(entry->get<std::string>()) : refuse(key, "strings");
  return values;
}

std::vector<Settings> Settings::tables(std::string_view key) const {
  std::vector<Settings> all;
  for (const json* entry : list(key)) {
    if (!entry->is_object()) refuse(key, "tables");
    all.push_back(
        {{value_, entry}, has_list(key) ? text("{}[{}]", path_of(key), all.size() + 1) : path_of(key), lines_});
  }
  return all;
}

Settings Settings::table(std::string_view key) const {
  if (!has(key)) return {std::make_shared<const json>(json::object()), path_of(key), lines_};
  if (!has_table(key)) refuse(key, "a table");
  return tables(key)[0];
}

}  // namespace dunnock
