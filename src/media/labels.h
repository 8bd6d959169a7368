// Lists of class names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace dunnock::media {

// One name a line, in UTF-8. Blank lines keep their place, except at the end.
std::vector<std::string> load_labels(const std::filesystem::path& path);

}  // namespace dunnock::media
