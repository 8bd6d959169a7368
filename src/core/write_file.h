// Writing files so that they appear whole or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>

namespace dunnock {

// Takes the parts of some content, one after another.
using Sink = std::function<void(std::string_view)>;

struct FileContent {
  std::filesystem::path path;
  std::function<void(const Sink&)> write;
};

// None of the files appears before all are written. A failure leaves any earlier files of these names as they were.
void write_files(std::initializer_list<FileContent> files);

inline void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts) {
  write_files({{path, [&](const Sink& sink) {
                  for (const std::string_view part : parts) sink(part);
                }}});
}

inline void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  write_file(path, std::span(parts.begin(), parts.size()));
}

}  // namespace dunnock
