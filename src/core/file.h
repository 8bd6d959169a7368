// An open file that is read and written at offsets, and the pages of mapped files.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

namespace dunnock {

// Its errors give the reason. Those of a nameless file name its folder too.
class File {
 public:
  // For reading. Throws unless it is a regular file.
  static std::shared_ptr<File> open(const std::filesystem::path& path);
  // An empty file with no name, of which nothing is left when the process ends, however it ends.
  static std::shared_ptr<File> nameless(const std::filesystem::path& folder);

  File(int descriptor, std::string label);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  int64_t size() const;
  // True on tmpfs and ramfs.
  bool is_in_memory() const;

  // Throws in a forked child, whose writes would change what its parent reads. extend() and write() call it.
  void check_owner() const;
  // Claims storage for more zeros, and returns their offset. Its mapping will not merge with that of another part.
  int64_t extend(int64_t bytes);
  void read(int64_t offset, std::span<std::byte> bytes) const;
  void write(int64_t offset, std::span<const std::byte> bytes);
  // Throws if the kernel has failed to store what was written.
  void check_writes() const;
  // `offset` is a multiple of the page size.
  std::shared_ptr<std::byte> map(int64_t offset, int64_t bytes, bool writable = false) const;
  // Names a nameless file. False if the name is taken, or if the file system cannot.
  bool link_as(const std::filesystem::path& path) const;

 private:
  [[noreturn]] void refuse(std::string_view action, int error) const;

  int descriptor_;
  int process_;
  std::string label_;
};

// MADV_POPULATE_READ and MADV_POPULATE_WRITE, which older C libraries do not name.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

int64_t page_bytes();
// madvise(), on all pages that `part` touches. Returns 0 or the error.
int advise(std::span<const std::byte> part, int advice);

// These three take a part of a mapped file. The first makes it resident, and throws where touching it would crash.
void page_in(std::span<const std::byte> part, bool for_writing = false);
// Takes its pages out of the process. Their content stays in the file.
void page_out(std::span<const std::byte> part);
// Has the kernel read it into its own cache, without waiting.
void read_ahead(std::span<const std::byte> part);

}  // namespace dunnock
