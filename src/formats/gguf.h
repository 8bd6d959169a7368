// The GGUF container, versions 2 and 3: typed settings, and tensors. Both stay in the file.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "ops/stored_matrix.h"

namespace dunnock {

// A tensor's last axis gives the columns of its matrix, and all others the rows.
using MatrixTable = std::map<std::string, StoredMatrix>;

class Gguf {
 public:
  // Errors do not name the file.
  explicit Gguf(FileBytes file, bool reads_tensors = true);

  bool has(std::string_view key) const { return settings_.contains(key); }
  // Each throws if the key has another type, or if it is missing and there is no fallback. A flag is an integer.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = std::nullopt) const;
  double real(std::string_view key, std::optional<double> fallback = std::nullopt) const;
  std::string_view word(std::string_view key, std::optional<std::string_view> fallback = std::nullopt) const;
  // These take a missing list as an empty one.
  std::vector<int64_t> integers(std::string_view key) const;
  void for_words(std::string_view key, const std::function<void(std::string_view)>& visit) const;

  FileBytes file;
  MatrixTable tensors;

 private:
  struct Setting {
    uint32_t type;  // Of a list's entries.
    std::optional<uint64_t> count;
    std::string_view bytes;
  };

  const Setting& at(std::string_view key, std::string_view kind) const;

  std::map<std::string_view, Setting> settings_;
};

}  // namespace dunnock
