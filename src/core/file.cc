#include "core/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/check.h"
#include "core/integer.h"

namespace dunnock {
namespace {

// The kernel cuts a request for more down to the device's window.
constexpr size_t kReadAheadBytes = 128 << 10;

}  // namespace

std::shared_ptr<File> File::open(const std::filesystem::path& path) {
  // O_NONBLOCK keeps a named pipe from holding up the refusal below.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open the file: {}", std::strerror(errno));
  auto file = std::make_shared<File>(descriptor, "the file");
  struct stat status{};
  if (fstat(descriptor, &status) != 0) file->refuse("read", errno);
  require(!S_ISDIR(status.st_mode), "this is a folder, not a file");
  require(S_ISREG(status.st_mode), "this is not a regular file");
  return file;
}

std::shared_ptr<File> File::nameless(const std::filesystem::path& folder) {
  int descriptor = ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0644);
  if (std::string path = folder / "dunnock-XXXXXX"; descriptor < 0 && errno == EOPNOTSUPP) {
    descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor >= 0) unlink(path.c_str());
  }
  if (descriptor < 0) fail("cannot make a swap file in {}: {}", folder.string(), std::strerror(errno));
  return std::make_shared<File>(descriptor, "the swap file in " + folder.string());
}

File::File(int descriptor, std::string label) : descriptor_(descriptor), process_(getpid()), label_(std::move(label)) {}

void File::check_owner() const {
  require(process_ == getpid(), "{} belongs to the process that this one was forked from; open the model again here",
          label_);
}

File::~File() {
  close(descriptor_);
}

void File::refuse(std::string_view action, int error) const {
  fail("cannot {} {}: {}", action, label_, error != 0 ? std::strerror(error) : "it was cut short");
}

int64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) refuse("read", errno);
  return status.st_size;
}

bool File::is_in_memory() const {
  struct statfs system{};
  return fstatfs(descriptor_, &system) == 0 && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

int64_t File::extend(int64_t bytes) {
  check_owner();
  const int64_t offset = round_up(size(), page_bytes()) + page_bytes();
  if (const int error = posix_fallocate(descriptor_, offset, bytes)) refuse(text("add {} bytes to", bytes), error);
  return offset;
}

void File::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) refuse("read", count < 0 ? errno : 0);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::write(int64_t offset, std::span<const std::byte> bytes) {
  check_owner();
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) refuse("write", errno);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::check_writes() const {
  if (sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 && (errno == EIO || errno == ENOSPC))
    refuse("write", errno);
}

std::shared_ptr<std::byte> File::map(int64_t offset, int64_t bytes, bool writable) const {
  void* start = writable ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, offset)
                         : mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor_, offset);
  if (start == MAP_FAILED) refuse("map", errno);
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapping) { munmap(mapping, bytes); }};
}

bool File::link_as(const std::filesystem::path& path) const {
  return linkat(AT_FDCWD, text("/proc/self/fd/{}", descriptor_).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) ==
         0;
}

int advise(std::span<const std::byte> part, int advice) {
  const size_t before = reinterpret_cast<uintptr_t>(part.data()) % page_bytes();
  return madvise(const_cast<std::byte*>(part.data()) - before, part.size() + before, advice) == 0 ? 0 : errno;
}

int64_t page_bytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

// Linux before 5.14 does not know the request, and brings in the pages as they are touched.
void page_in(std::span<const std::byte> part, bool for_writing) {
  const int error = advise(part, for_writing ? kPopulateWrite : kPopulateRead);
  if (error != 0 && error != EINVAL)
    fail("cannot read the swap file: {}", error == EFAULT ? "the storage failed or is full" : std::strerror(error));
}

void page_out(std::span<const std::byte> part) {
  advise(part, MADV_DONTNEED);
}

void read_ahead(std::span<const std::byte> part) {
  for (size_t done = 0; done < part.size(); done += kReadAheadBytes)
    advise(part.subspan(done, std::min(kReadAheadBytes, part.size() - done)), MADV_WILLNEED);
}

}  // namespace dunnock
