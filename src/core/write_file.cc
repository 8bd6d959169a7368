#include "core/write_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "core/check.h"

namespace dunnock {

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  namespace fs = std::filesystem;
  std::error_code error;
  // A device, a pipe or a link is written through, since a rename would replace it.
  const fs::file_status status = fs::symlink_status(path, error);
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  const fs::path draft = in_place ? path : fs::path(text("{}.{}.tmp", path.string(), getpid()));
  std::ofstream file(draft, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  if (file && (in_place || std::rename(draft.c_str(), path.c_str()) == 0)) return;
  const std::string reason = std::strerror(errno);
  if (!in_place) fs::remove(draft, error);
  fail("{}: cannot write the file: {}", path.string(), reason);
}

}  // namespace dunnock
