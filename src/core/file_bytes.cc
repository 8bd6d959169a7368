#include "core/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/check.h"
#include "core/memory.h"

namespace dunnock {

FileBytes FileBytes::map(const std::filesystem::path& path) {
  // O_NONBLOCK keeps a named pipe from holding up the refusal below.
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open the file: {}", std::strerror(errno));
  const std::unique_ptr<int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail("cannot read the file: {}", std::strerror(errno));
  require(!S_ISDIR(status.st_mode), "this is a folder, not a file");
  require(S_ISREG(status.st_mode), "this is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (mapping == MAP_FAILED) fail("cannot map the file: {}", std::strerror(errno));
  FileBytes file;
  file.owner_ = std::shared_ptr<void>(mapping, [size](void* start) { munmap(start, size); });
  file.view_ = {static_cast<const char*>(mapping), size};
  file.mapped_ = true;
  return file;
}

FileBytes FileBytes::copy_of(std::span<const std::byte> bytes) {
  const std::shared_ptr<std::byte> memory = allocate(std::ssize(bytes));
  std::copy(bytes.begin(), bytes.end(), memory.get());
  FileBytes file;
  file.owner_ = memory;
  file.view_ = {reinterpret_cast<const char*>(memory.get()), bytes.size()};
  return file;
}

void FileBytes::release(std::string_view part) const {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t skipped = -reinterpret_cast<uintptr_t>(part.data()) % page;
  if (!mapped_ || part.size() < skipped + page) return;
  madvise(const_cast<char*>(part.data()) + skipped, (part.size() - skipped) / page * page, MADV_DONTNEED);
}

}  // namespace dunnock
