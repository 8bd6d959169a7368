// Reads a table of settings that a person wrote, so that a wrong or unknown key stops with its place.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/dims.h"

namespace dunnock {

// The candidate that is nearest to a mistyped word, as "; did you mean 'x'?". Empty if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

// "64MiB", "1.5 GB" or "65536". Throws, with the forms that it takes, at anything else.
int64_t parse_bytes(std::string_view size);

class Settings {
 public:
  // The line of each key, by its path, such as "layers[2].units".
  using Lines = std::map<std::string, int64_t>;

  // Throws unless the text is a JSON object.
  static Settings parse(std::string_view json, Lines lines = {});
  // The same from a file. Its errors name it.
  static Settings load(const std::filesystem::path& path);

  // Throws at the first key that is not listed. The list has spaces between.
  void allow(std::string_view keys) const;
  // A null counts as missing.
  bool has(std::string_view key) const;
  bool has_list(std::string_view key) const;
  bool has_table(std::string_view key) const;
  bool has_word(std::string_view key) const;
  std::vector<std::string> keys() const;

  // Each throws if the key is missing and there is no fallback.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = std::nullopt, int64_t lowest = 0) const;
  double real(std::string_view key, std::optional<double> fallback = std::nullopt) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string word(std::string_view key, std::optional<std::string> fallback = std::nullopt) const;
  // A number, or a string for parse_bytes().
  std::optional<int64_t> bytes(std::string_view key) const;
  // The position of the value among `options`, which have spaces between. The first is the default.
  int choice(std::string_view key, std::string_view options) const;
  // These take a single value as a list of one, and give an empty list for a missing key.
  std::vector<double> reals(std::string_view key) const;
  Dims dims(std::string_view key, int64_t lowest = 1) const;
  std::vector<std::string> words(std::string_view key) const;
  std::vector<Settings> tables(std::string_view key) const;
  // An empty one if the key is missing.
  Settings table(std::string_view key) const;

  const std::string& path() const { return path_; }
  // "line 7, optimizer.lr". With no key, that of the table itself.
  std::string place(std::string_view key = {}) const;

 private:
  Settings(std::shared_ptr<const nlohmann::json> value, std::string path, std::shared_ptr<const Lines> lines)
      : value_(std::move(value)), path_(std::move(path)), lines_(std::move(lines)) {}

  std::string path_of(std::string_view key) const;
  const nlohmann::json& at(std::string_view key) const;
  std::vector<const nlohmann::json*> list(std::string_view key) const;
  [[noreturn]] void refuse(std::string_view key, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string path_;
  std::shared_ptr<const Lines> lines_;
};

}  // namespace dunnock
