#define FMT_HEADER_ONLY
#include "core/text.h"

#include <fmt/format.h>

namespace dunnock {

std::string format_arguments(std::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace dunnock
