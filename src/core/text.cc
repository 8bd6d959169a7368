#define FMT_HEADER_ONLY
#include "core/text.h"

#include <fmt/format.h>
#include <fnmatch.h>

namespace dunnock {

std::string format_arguments(std::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

bool matches_glob(const std::string& name, const std::string& glob) {
  return name == glob || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

}  // namespace dunnock
