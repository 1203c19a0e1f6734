#include "text/table.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>

namespace mx::io {
namespace {

// More lines of words than this are data of the wrong kind, not a title.
constexpr int most_headings = 8;

// A comma comes after those that are used because numbers hold commas.
constexpr std::string_view delimiters = ";\t|, ";

bool is_number(std::string_view cell) { return number_in(cell).has_value(); }

// As in "cat 3:1", which is a row with a bad label and no title.
bool is_labelled_by_word(std::string_view line) {
  Cells words;
  split_cells(line, ' ', words);
  return words.size() > 1 && words[1].find(':') != std::string_view::npos && !is_word(words[1]);
}

std::pair<double, double> range_of(DType dtype) {
  const auto limits = []<class T>(T) {
    return std::pair<double, double>(std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
  };
  switch (dtype) {
    case DType::boolean: return {0, 1};
    case DType::uint8: return limits(uint8_t{});
    case DType::int8: return limits(int8_t{});
    case DType::int32: return limits(int32_t{});
    case DType::float16: return {-65519, 65519};  // the most that rounds to a finite value
    case DType::bfloat16: return {-3.39e38, 3.39e38};
    case DType::float32: return {-0x1.fffffefp127, 0x1.fffffefp127};
    default: return limits(double{});
  }
}

bool is_in_range(double value, DType dtype) {
  const auto [low, high] = range_of(dtype);
  return (value >= low && value <= high) || (is_floating(dtype) && !std::isfinite(value));
}

}  // namespace

std::string quoted(std::string_view cell) {
  constexpr size_t longest = 40;
  std::string shown = valid_utf8(cell.substr(0, longest));
  std::ranges::replace(shown, '\0', '?');
  return text("'", shown, cell.size() > longest ? "...'" : "'");
}

// Each pass opens the files anew, perhaps from another working folder.
Table::Table(std::vector<std::string> paths, const Format& format)
    : paths_(std::move(paths)), format_(format) {
  for (std::string& path : paths_) {
    if (!path.empty()) path = std::filesystem::absolute(path);
  }
}

std::string Table::place() const { return text(lines_->path(), ", line ", lines_->number()); }

void Table::rewind() {
  next_path_ = 0;
  lines_.reset();
}

bool Table::next() {
  while (!lines_ || !next_in_file()) {
    if (next_path_ == paths_.size()) return false;
    lines_.emplace(paths_[next_path_++]);
    delimiter_.reset();
    decimal_ = format_.decimal;
    headings_ = 0;
    spaced_fault_.clear();
  }
  return true;
}

bool Table::next_in_file() {
  while (lines_->next(line_)) {
    if (format_.layout == Layout::pairs)
      line_ = line_.substr(0, std::min(line_.find(" #"), line_.find("\t#")));
    const std::string_view content = trim(line_);
    if (content.starts_with("# ") || content == "#" || content == "\x1A") continue;
    // So pandas tells a missing value from a blank row.
    if (content == R"("")" && format_.layout == Layout::numbers) fail_at(0, "the value is missing");
    if (!delimiter_ && !find_delimiter(line_)) continue;
    split_cells(line_, *delimiter_, cells_);
    if (!cells_.empty()) return true;
  }
  require(delimiter_ || headings_ == 0, first_heading_);
  return false;
}

bool Table::fits(const Cells& cells) const {
  if (cells.empty() || !is_number(cells[0])) return false;
  switch (format_.layout) {
    case Layout::numbers: return std::ssize(cells) == format_.width && std::ranges::all_of(cells, is_number);
    case Layout::list: return cells.size() >= 3 && is_number(cells[1]);
    default:
      return cells.size() > 1 &&
             std::ranges::all_of(cells.begin() + 1, cells.end(), [](std::string_view cell) {
               return std::ranges::count(cell, ':') == 1 &&
                      trim(cell.substr(0, cell.find(':'))).find(' ') == std::string_view::npos;
             });
  }
}

// A row of data with one bad cell must not pass for a heading. A title may hold a number, as in "Run, 7".
bool Table::is_heading(const Cells& cells) const {
  if (format_.layout == Layout::numbers && std::ssize(cells) < format_.width && is_word(cells[0]))
    return true;
  const auto is_data = [](std::string_view cell) { return is_number(cell) || is_missing_value(cell); };
  const auto is_rule = [](std::string_view cell) {
    return cell.starts_with("---") || cell.starts_with("===");
  };
  return std::ranges::none_of(cells, is_data) && (std::ranges::any_of(cells, is_word) || is_rule(cells[0]));
}

std::string Table::describe_word() const {
  const auto word = std::ranges::find_if_not(cells_, is_number);
  return text(place(), ", column ", word - cells_.begin() + 1, ": ", quoted(*word), " is not a number");
}

// Returns false for a line that comes before the data.
bool Table::find_delimiter(std::string_view line) {
  std::optional<char> likeliest;
  for (const char candidate : delimiters) {
    // Tabs and spaces are often mixed between pairs.
    if (format_.layout == Layout::pairs && candidate == '\t') continue;
    split_cells(line, candidate, cells_);
    if (cells_.empty()) return false;
    if (fits(cells_)) {
      delimiter_ = candidate;
      // Only now is it known that spaces part the cells of a line such as "four 3".
      require(candidate != ' ' || spaced_fault_.empty(), spaced_fault_);
      return true;
    }
    if (!likeliest && candidate != ' ' && line.find(candidate) != std::string_view::npos)
      likeliest = candidate;
  }
  split_cells(line, likeliest.value_or(';'), cells_);
  const bool has_pairs = format_.layout == Layout::pairs;
  if (!is_heading(cells_) || (has_pairs && is_labelled_by_word(line))) {
    delimiter_ = has_pairs && likeliest != ';' ? ' ' : likeliest.value_or(' ');
    return true;
  }
  require(headings_ < most_headings, first_heading_);
  if (headings_++ == 0) first_heading_ = describe_word() + ", and no row of numbers follows closely";
  split_cells(line, ' ', cells_);
  const bool is_like_row = std::ssize(cells_) == format_.width && std::ranges::any_of(cells_, is_number);
  if (is_like_row && spaced_fault_.empty()) spaced_fault_ = describe_word();
  return false;
}

// A comma could also separate thousands, two columns of a table that should have one, or two labels.
bool Table::is_plainly_decimal(std::string_view number, size_t column) const {
  if (number.find(',') == std::string_view::npos || may_group_thousands(number)) return false;
  if (format_.layout == Layout::pairs) return column > 0;
  return format_.width != 1 || line_.find_first_of("\"';") != std::string_view::npos;
}

bool Table::shows_decimal_commas() const {
  if (decimal_ || !lines_) return decimal_ == Decimal::comma;
  Table whole({lines_->path()}, format_);
  while (whole.next()) {
    for (size_t column = 0; column < whole.cells_.size(); ++column) {
      const std::string_view number = whole.cells_[column].substr(whole.cells_[column].find(':') + 1);
      if (whole.is_plainly_decimal(number, column) && is_number(number)) return true;
    }
  }
  return false;
}

void Table::check_decimal_mark(std::string_view cell, size_t column) {
  const auto* mark = std::ranges::find_if(cell, [](char c) { return c == '.' || c == ','; });
  if (mark == cell.end()) return;
  const Decimal used = *mark == ',' ? Decimal::comma : Decimal::point;
  if (decimal_ == used) return;
  if (decimal_) {
    fail_at(column, quoted(cell), " is ambiguous: the decimal mark of this file is the ",
            used == Decimal::comma ? "point" : "comma");
  }
  if (used == Decimal::comma && !is_plainly_decimal(cell, column) && !shows_decimal_commas() &&
      (companion_ == nullptr || !companion_->shows_decimal_commas())) {
    fail_at(column, quoted(cell), " is ambiguous: the comma may ",
            may_group_thousands(cell) ? "separate thousands" : "separate two values where one is expected",
            format_.layout == Layout::list ? "" : "; if it is a decimal comma, pass decimal=','");
  }
  decimal_ = used;
}

double Table::real(std::string_view cell, size_t column, DType dtype) {
  const std::optional<double> number = number_in(cell);
  if (cell.empty()) fail_at(column, "the value is missing");
  if (!number) fail_at(column, quoted(cell), " is not a number");
  check_decimal_mark(cell, column);
  if (!is_in_range(*number, dtype)) fail_at(column, quoted(cell), " does not fit ", dtype);
  return *number;
}

int64_t Table::integer(std::string_view cell, size_t column, DType dtype) {
  const std::optional<int64_t> exact = integer_in(cell);
  if (exact && is_in_range(static_cast<double>(*exact), dtype)) return *exact;
  const double number = real(cell, column, dtype);
  if (number != std::trunc(number)) fail_at(column, quoted(cell), " is not a whole number");
  if (std::abs(number) > 0x1p53) fail_at(column, quoted(cell), " is too large to be read exactly");
  return static_cast<int64_t>(number);
}

}  // namespace mx::io
