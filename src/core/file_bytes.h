// The read-only content of a file.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "core/digest.h"

namespace dunnock {

class File;

class FileBytes {
 public:
  // Maps the file. Throws, with the reason but not the path, if it cannot be read.
  static FileBytes map(const std::filesystem::path& path);
  static FileBytes copy_of(std::span<const std::byte> bytes);
  // A file's clock ticks coarsely, so a change just after it was written may leave its identity as it was. This waits
  // until that cannot happen to any file that has been mapped.
  static void wait_for_clocks();

  std::string_view view() const { return view_; }
  // Keeps view() valid.
  const std::shared_ptr<const void>& owner() const { return owner_; }
  bool is_mapped() const { return mapped_; }
  // True if read() goes past the mapping.
  bool is_open() const { return file_ != nullptr; }
  // The same in every process, until the file changes.
  Digest identity_of(std::string_view part) const { return identity_.then(part.data() - view_.data(), part.size()); }

  // Copies `part`, and leaves none of it resident.
  void read(std::string_view part, std::byte* out) const;
  // Lets the kernel take back the pages of `part`, with those that it mapped around them. They are read again if they
  // are touched.
  void release(std::string_view part) const;

 private:
  std::string_view view_;
  std::shared_ptr<const void> owner_;
  const File* file_ = nullptr;  // If it is still open.
  Digest identity_;
  bool mapped_ = false;
};

// Releases what a parser has touched, each time that it has moved far.
class FileTrail {
 public:
  explicit FileTrail(FileBytes file) : file_(std::move(file)) {}
  void reach(const void* place);

 private:
  FileBytes file_;
  const char* last_ = file_.view().data();
  int64_t distance_ = 0;
};

}  // namespace dunnock
