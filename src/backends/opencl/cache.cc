#include "backends/opencl/cache.h"

#define XXH_INLINE_ALL
#include <fmt/format.h>
#include <xxhash.h>

#include <fstream>
#include <random>
#include <sstream>

namespace dunnock::opencl {

std::string hash_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// A file starts with the hash of its content, since drivers crash on a damaged binary.
std::optional<std::string> Cache::find(std::string_view key) const {
  if (folder.empty()) return std::nullopt;
  std::ifstream file(folder / hash_of(key), std::ios::binary);
  std::string hash;
  std::ostringstream content;
  if (!std::getline(file, hash) || !(content << file.rdbuf()) || hash != hash_of(content.view())) return std::nullopt;
  return std::move(content).str();
}

void Cache::add(std::string_view key, std::string_view content) const {
  if (folder.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::filesystem::path draft = folder / fmt::format("draft-{}", std::random_device()());
  if (std::ofstream(draft, std::ios::binary) << hash_of(content) << '\n' << content << std::flush)
    std::filesystem::rename(draft, folder / hash_of(key), ignored);
  std::filesystem::remove(draft, ignored);
}

}  // namespace dunnock::opencl
