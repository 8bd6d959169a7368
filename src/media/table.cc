#include "media/table.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/check.h"

namespace dunnock::media {

TableReader::TableReader(std::string_view characters) : rest_(characters) {
  require(!rest_.contains('\0'), "it is not UTF-8 text; save it as CSV in UTF-8");
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  while (skip_line_end()) {
  }
  // Excel's hint.
  if (rest_.size() > 4 && rest_.starts_with("sep=")) {
    separator_ = rest_[4];
    rest_.remove_prefix(5);
    return;
  }
  std::string unquoted;
  for (bool is_quoted = false; const char letter : rest_) {
    if (!is_quoted && (letter == '\n' || letter == '\r')) break;
    is_quoted ^= letter == '"';
    if (!is_quoted) unquoted += letter;
  }
  separator_ =
      std::ranges::max(std::string_view("\t;|,"), {}, [&](char mark) { return std::ranges::count(unquoted, mark); });
  if (!unquoted.contains(separator_)) separator_ = ',';
}

bool TableReader::skip_line_end() {
  if (!rest_.starts_with('\n') && !rest_.starts_with('\r')) return false;
  rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
  ++next_line_;
  return true;
}

std::string TableReader::next_cell() {
  std::string cell;
  rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
  for (bool is_first = true; rest_.starts_with('"'); is_first = false) {
    const size_t end = rest_.find('"', 1);
    require(end != std::string_view::npos, "line {}: a quote is not closed", line_);
    cell += rest_.substr(is_first ? 1 : 0, end - (is_first ? 1 : 0));
    rest_.remove_prefix(end + 1);
  }
  next_line_ += std::ranges::count(cell, '\n');
  const size_t end = std::min(rest_.find_first_of({std::data({separator_, '\r', '\n'}), 3}), rest_.size());
  cell += rest_.substr(0, end);
  rest_.remove_prefix(end);
  cell.erase(cell.find_last_not_of(" \t") + 1);
  return cell.erase(0, cell.find_first_not_of(" \t"));
}

bool TableReader::next(std::vector<std::string>& cells) {
  while (!rest_.empty()) {
    line_ = next_line_;
    cells.assign(1, next_cell());
    while (rest_.starts_with(separator_)) {
      rest_.remove_prefix(1);
      cells.push_back(next_cell());
    }
    skip_line_end();
    if (!std::ranges::all_of(cells, &std::string::empty)) return true;
  }
  return false;
}

std::optional<double> parse_number(std::string cell, char decimal) {
  if (decimal != '.' && cell.contains('.')) return std::nullopt;
  std::ranges::replace(cell, decimal, '.');
  double value = 0;
  const char* end = cell.data() + cell.size();
  const auto [stop, error] = std::from_chars(cell.data() + (cell.starts_with('+') ? 1 : 0), end, value);
  return error == std::errc() && stop == end && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

}  // namespace dunnock::media
