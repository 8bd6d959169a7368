// Tables of text, as spreadsheets and scripts save them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dunnock::media {

// CSV as in RFC 4180, in UTF-8, with commas, semicolons, tabs or bars between the cells.
class TableReader {
 public:
  // The characters must outlive the reader.
  explicit TableReader(std::string_view characters);

  // The cells of the next row that is not blank, without the spaces around them. False after the last.
  bool next(std::vector<std::string>& cells);
  // Where that row starts, from 1.
  int64_t line() const { return line_; }

 private:
  std::string next_cell();
  bool skip_line_end();

  std::string_view rest_;
  char separator_ = ',';
  int64_t line_ = 0;
  int64_t next_line_ = 1;
};

// Nothing unless all of the cell is one finite number, with this decimal mark.
std::optional<double> parse_number(std::string cell, char decimal = '.');

}  // namespace dunnock::media
