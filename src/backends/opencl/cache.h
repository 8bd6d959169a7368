// Small files that save work at the next start. One that is missing, damaged or cannot be written only costs that work.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace dunnock::opencl {

// 32 hexadecimal digits.
std::string hash_of(std::string_view bytes);

struct Cache {
  std::optional<std::string> find(std::string_view key) const;
  void add(std::string_view key, std::string_view content) const;

  std::filesystem::path folder;  // Empty if there is no cache.
};

}  // namespace dunnock::opencl
