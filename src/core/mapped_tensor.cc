#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "core/check.h"
#include "core/file.h"
#include "dunnock/backends.h"

namespace dunnock {

Tensor map_tensor(const TensorType& type, int descriptor, int64_t offset) {
  type.validate();
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) fail("cannot map descriptor {}: {}", descriptor, std::strerror(errno));
  require(offset >= 0 && offset % size_of(type.dtype) == 0, "the offset {} does not suit {}", offset, type);
  // The driver of a character device checks the range itself.
  require(S_ISCHR(status.st_mode) || type.bytes() <= status.st_size - offset,
          "descriptor {} has {} bytes, which cannot hold {} at offset {}", descriptor, status.st_size, type, offset);
  if (type.bytes() == 0) return Tensor(type);
  const int64_t before = offset % page_bytes();
  const size_t bytes = before + type.bytes();
  const bool is_writable = (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDWR;
  void* pages =
      mmap(nullptr, bytes, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, descriptor, offset - before);
  if (pages == MAP_FAILED) fail("cannot map descriptor {}: {}", descriptor, std::strerror(errno));
  return {type, static_cast<std::byte*>(pages) + before,
          std::shared_ptr<void>(pages, [bytes](void* start) { munmap(start, bytes); })};
}

}  // namespace dunnock
