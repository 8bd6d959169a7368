// Training data from CSV.
#include <map>
#include <utility>

#include "core/check.h"
#include "core/file_bytes.h"
#include "datasets.h"
#include "inputs.h"
#include "media/table.h"

namespace dunnock::cli {
namespace {

using Cells = std::vector<std::string>;

class TableLoader {
 public:
  TableLoader(std::string_view characters, const Settings& keys)
      : reader_(characters), decimal_(keys.choice("decimal", ". ,") == 0 ? '.' : ',') {
    require(reader_.next(row_), "the table is empty");
    has_header_ = keys.flag("header", true);
    require(keys.has("header") ||
                !std::ranges::all_of(
                    row_, [&](const std::string& cell) { return cell.empty() || media::parse_number(cell, decimal_); }),
            "line {} holds numbers; say whether they name the columns, with header = true or false", reader_.line());
    for (const std::string& cell : row_) names_.push_back(has_header_ ? cell : std::to_string(names_.size() + 1));
    while (names_.back().empty()) names_.pop_back();
  }

  size_t column(const std::string& name) const {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) fail("line {} has no column '{}'{}", reader_.line(), name, suggestion(name, names_));
    require(std::ranges::count(names_, name) == 1, "two columns are named '{}'", name);
    return found - names_.begin();
  }

  // All but these.
  Cells other_columns(const Cells& left_out) const {
    Cells rest = names_;
    for (const std::string& name : left_out) std::erase(rest, names_[column(name)]);
    require(!std::ranges::contains(rest, ""), R"(a column has no name; name it, or leave it out with ignore = [""])");
    require(!rest.empty(), "no column is left for the inputs");
    return rest;
  }

  bool next_row() {
    if (std::exchange(has_header_, true) && !reader_.next(row_)) return false;
    while (row_.size() > names_.size() && row_.back().empty()) row_.pop_back();
    require(row_.size() == names_.size(), "line {} has {} cells, but the first has {}", reader_.line(), row_.size(),
            names_.size());
    return true;
  }

  const std::string& cell(size_t column) const {
    require(!row_[column].empty(), "line {}, column '{}': the cell is empty", reader_.line(), names_[column]);
    return row_[column];
  }

  double number(size_t column) const {
    const std::optional<double> value = media::parse_number(cell(column), decimal_);
    if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return *value;
    const bool has_comma = decimal_ == '.' && media::parse_number(cell(column), ',');
    fail("line {}, column '{}': '{}' is not a number{}", reader_.line(), names_[column], cell(column),
         has_comma ? R"(; if the comma is a decimal mark, set decimal = ",")" : "");
  }

  int64_t line() const { return reader_.line(); }
  char decimal() const { return decimal_; }

 private:
  media::TableReader reader_;
  char decimal_;
  bool has_header_;  // With no header, false until the first row has been given out.
  Cells row_;
  Cells names_;
};

// Classes are all numbers or all names. Names are numbered in sorted order.
std::vector<double> class_numbers(const Cells& cells, const std::vector<int64_t>& lines, char decimal, bool settles,
                                  Cells& classes) {
  const bool are_names = settles ? !media::parse_number(cells[0], decimal) : !classes.empty();
  std::map<std::string, std::string> spellings;
  for (size_t i = 0; settles && are_names && i < cells.size(); ++i) {
    const std::string& first = spellings.emplace(lower_case(cells[i]), cells[i]).first->second;
    require(first == cells[i], "line {}: the class '{}' is spelled '{}' before", lines[i], cells[i], first);
  }
  for (const auto& [key, name] : spellings) classes.push_back(name);
  std::ranges::sort(classes);
  std::vector<double> numbers;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::optional<double> number = media::parse_number(cells[i], decimal);
    require(number.has_value() != are_names, "line {}: the label is '{}', but the first is a {}", lines[i], cells[i],
            are_names ? "name" : "number");
    const auto found = std::ranges::lower_bound(classes, cells[i]);
    require(number || (found != classes.end() && *found == cells[i]), "line {}: the training data has no class '{}'",
            lines[i], cells[i]);
    numbers.push_back(number.value_or(found - classes.begin()));
  }
  return numbers;
}

}  // namespace

TableData read_table(const std::filesystem::path& path, const Settings& keys, bool has_classes,
                     Vocabulary& vocabulary) {
  const Cells labels = keys.words("label");
  require(!labels.empty() && (!has_classes || labels.size() == 1), "label must name {}",
          has_classes ? "one column" : "the columns to predict");
  const FileBytes file = FileBytes::map(path);
  TableLoader table(file.view(), keys);
  Cells left_out = keys.words("ignore");
  left_out.append_range(labels);
  const bool settles = vocabulary.columns.empty();
  if (settles) vocabulary.columns = table.other_columns(left_out);
  std::vector<size_t> columns[2];
  for (const std::string& name : vocabulary.columns) columns[0].push_back(table.column(name));
  for (const std::string& name : labels) columns[1].push_back(table.column(name));

  TableData data;
  std::vector<double> numbers[2];
  Cells classes;
  while (table.next_row()) {
    data.lines.push_back(table.line());
    for (const size_t column : columns[0]) numbers[0].push_back(table.number(column));
    for (const size_t column : columns[1])
      has_classes ? classes.push_back(table.cell(column)) : numbers[1].push_back(table.number(column));
  }
  const int64_t count = std::ssize(data.lines);
  require(count > 0, "the table has no rows");
  if (has_classes) numbers[1] = class_numbers(classes, data.lines, table.decimal(), settles, vocabulary.classes);
  data.all = {{Tensor::from({count, std::ssize(columns[0])}, numbers[0])},
              {Tensor::from({count, std::ssize(labels)}, numbers[1])}};
  return data;
}

}  // namespace dunnock::cli
