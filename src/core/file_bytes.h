// The read-only content of a file.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace dunnock {

class FileBytes {
 public:
  // Maps the file. Throws, with the reason but not the path, if it cannot be read.
  static FileBytes map(const std::filesystem::path& path);
  static FileBytes copy_of(std::span<const std::byte> bytes);

  std::string_view view() const { return view_; }
  // Keeps view() valid.
  const std::shared_ptr<const void>& owner() const { return owner_; }
  // Lets the kernel take back the pages under `part`. They are read again if they are touched.
  void release(std::string_view part) const;

 private:
  std::string_view view_;
  std::shared_ptr<const void> owner_;
  bool mapped_ = false;
};

}  // namespace dunnock
