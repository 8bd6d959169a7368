// Printing results for people.
#pragma once

#include <iostream>
#include <vector>

#include "core/text.h"

namespace dunnock::cli {

// Escapes control characters, so that a name from a file cannot steer the terminal.
std::string printable(std::string_view characters, bool keep_lines = false);

template <class... Args>
void print_line(std::string_view pattern, const Args&... arguments) {
  std::cout << printable(text(pattern, arguments...)) << '\n';
}

// Lines up the columns. `alignment` has an 'l' or an 'r' for each.
void print_table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows);

// "1.5 MiB", "12.3 ms".
std::string format_bytes(int64_t bytes);
std::string format_seconds(double seconds);

}  // namespace dunnock::cli
