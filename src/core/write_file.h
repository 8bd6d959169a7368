// Writing a file so that it appears whole or not at all.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace dunnock {

// Writes the parts one after another. A failure leaves any earlier file of this name as it was.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace dunnock
