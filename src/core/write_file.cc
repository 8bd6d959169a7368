#include "core/write_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <vector>

#include "core/check.h"

namespace dunnock {

namespace {

// Otherwise a power cut after the rename could leave an empty file.
bool reaches_storage(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool is_synced = file >= 0 && (fsync(file) == 0 || errno == EINVAL);
  if (file >= 0) close(file);
  return is_synced;
}

}  // namespace

void write_files(std::initializer_list<FileContent> files) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::vector<std::pair<fs::path, fs::path>> renames;
  const auto remove_drafts = [&] {
    for (const auto& [draft, target] : renames) fs::remove(draft, error);
  };
  const auto give_up = [&](const fs::path& path) {
    const std::string reason = std::strerror(errno);
    remove_drafts();
    fail("{}: cannot write the file: {}", path.string(), reason);
  };
  for (const auto& [path, write] : files) {
    // A link is followed, and a device or a pipe is written through, since a rename would replace them.
    const fs::file_status status = fs::status(path, error);
    const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
    const bool dangles = !fs::exists(status) && fs::is_symlink(path, error);
    const fs::path target = fs::is_regular_file(status) ? fs::canonical(path, error)
                            : dangles                   ? path.parent_path() / fs::read_symlink(path, error)
                                                        : path;
    const fs::path draft = in_place ? path : fs::path(text("{}.{}.tmp", target.string(), getpid()));
    if (!in_place) renames.emplace_back(draft, target);
    std::ofstream file(draft, std::ios::binary);
    if (!file) give_up(path);
    if (fs::is_regular_file(status)) fs::permissions(draft, status.permissions(), error);
    try {
      write([&](std::string_view part) { file << part; });
    } catch (...) {
      remove_drafts();
      throw;
    }
    file.close();
    if (!file || (!in_place && !reaches_storage(draft))) give_up(path);
  }
  for (const auto& [draft, target] : renames) {
    if (std::rename(draft.c_str(), target.c_str()) != 0) give_up(target);
  }
}

}  // namespace dunnock
