#include "output.h"

namespace dunnock::cli {

std::string printable(std::string_view characters, bool keep_lines) {
  std::string result;
  for (const char c : characters) {
    const auto code = static_cast<unsigned char>(c);
    const bool is_control = (code < ' ' || code == 0x7f) && !(keep_lines && (c == '\n' || c == '\t'));
    result += is_control ? text("\\x{:02x}", code) : std::string(1, c);
  }
  return result;
}

void print_table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += text(alignment[i] == 'r' ? "  {:>{}}" : "  {:<{}}", row[i], widths[i]);
    print_line("{}", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string format_bytes(int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  return bytes >= (1 << 20) ? text("{:.1f} MiB", amount / (1 << 20)) : text("{:.1f} KiB", amount / (1 << 10));
}

std::string format_seconds(double seconds) {
  if (seconds >= 1) return text("{:.2f} s", seconds);
  return seconds >= 1e-3 ? text("{:.3f} ms", seconds * 1e3) : text("{:.2f} us", seconds * 1e6);
}

}  // namespace dunnock::cli
