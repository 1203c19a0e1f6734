#include "text/table.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>

#include "mx/common/file.h"

namespace mx::io {
namespace {

// More lines of words than this are data of the wrong kind, not a title.
constexpr int most_headings = 8;

// A comma comes after those that are used because numbers hold commas.
constexpr std::string_view delimiters = ";\t|, ";

bool is_number(std::string_view cell) { return number_in(cell).has_value(); }

bool has_digit(std::string_view part) { return part.find_first_of("0123456789") != std::string_view::npos; }

bool is_failed_download(std::string_view start) {
  return start.starts_with("version https://git-lfs") || start.starts_with("<!") ||
         start.starts_with("<html");
}

bool is_image_name(std::string_view cell) {
  const auto has_ending = [&](std::string_view ending) { return cell.ends_with(ending); };
  return std::ranges::any_of(std::array{".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG"}, has_ending);
}

bool may_be_value(std::string_view cell) { return is_number(cell) || is_value_in_words(cell); }

bool are_names(const Cells& cells) {
  const bool is_rule = cells[0].starts_with("---") || cells[0].starts_with("===");
  return std::ranges::none_of(cells, may_be_value) && (is_rule || std::ranges::any_of(cells, is_word));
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

Table::Table(const std::vector<std::string>& paths, const Format& format) : format_(format) {
  for (const std::string& uri : paths) {
    const std::string path = local_path(uri);
    std::error_code ignored;  // opening the file gives the better message
    // A later pass may start in another working folder.
    sources_.push_back(
        {path.empty() ? path : std::filesystem::absolute(path).string(),
         std::filesystem::is_fifo(path, ignored) ? std::make_shared<InputFile>(path) : nullptr});
  }
}

std::string Table::place() const { return text(lines_->path(), ", line ", lines_->number()); }

void Table::rewind() {
  next_source_ = 0;
  lines_.reset();
}

bool Table::next() {
  while (!lines_ || !next_in_file()) {
    if (next_source_ == sources_.size()) return false;
    const Source& source = sources_[next_source_++];
    lines_.emplace(source.copy ? source.copy : std::make_shared<InputFile>(source.path));
    delimiter_.reset();
    decimal_ = format_.decimal;
    headings_ = 0;
    rows_ = 0;
    first_heading_.clear();
    empty_row_.clear();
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
    if (lines_->number() == 1 && is_failed_download(content))
      fail(lines_->path(), " is not a table; it seems to be ", guess_content(content));
    if (format_.has_header && headings_ == 0 && !content.empty()) {
      ++headings_;
      continue;
    }
    if (empty_row_.empty() && is_row_of_empty_cells())
      empty_row_ = text(
          place(), ", column 1: the value is missing, like all in this row; fill the row in, or delete it");
    if (!delimiter_ && !find_delimiter(line_)) continue;
    require(empty_row_.empty(), empty_row_);
    split_cells(line_, *delimiter_, cells_);
    if (cells_.empty()) continue;
    ++rows_;
    return true;
  }
  require(empty_row_.empty(), empty_row_);
  require(delimiter_ || first_heading_.empty(), first_heading_);
  return false;
}

// So pandas and spreadsheets write a row in which all values are missing. Unlike a blank line, it counts.
bool Table::is_row_of_empty_cells() const {
  if (format_.layout != Layout::numbers || has_digit(line_)) return false;
  const bool may_have_tabs = format_.width > 1 && delimiter_.value_or('\t') == '\t';
  if (trim(line_).empty()) return may_have_tabs && std::ranges::count(line_, '\t') + 1 >= format_.width;
  return std::ranges::any_of(delimiters, [&](char delimiter) {
    Cells cells;
    split_cells(line_, delimiter, cells);
    return cells.empty();
  });
}

std::string_view Table::advice_on_heading() const {
  const auto is_text = [](std::string_view cell) {
    return !cell.empty() && !is_number(cell) && cell.find(':') == std::string_view::npos;
  };
  if (rows_ != 1 || format_.has_header || fits(cells_) || std::ranges::none_of(cells_, is_text)) return "";
  return format_.layout == Layout::list
             ? "; if this line is a title or a header, put '# ' before it"
             : "; if this line is a header, pass header=True, and put '# ' before a title";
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

// A row of data that cannot be read must not pass for a heading.
bool Table::is_heading(std::string_view line, const Cells& cells) const {
  // A title that is too short for a row may hold a number, as in "Run, 7".
  const auto parts = 1 + std::ranges::count_if(line, [](char c) {
                       return c != ' ' && delimiters.find(c) != std::string_view::npos;
                     });
  if (parts < format_.width && is_word(cells[0])) return true;
  if (!are_names(cells)) return false;
  switch (format_.layout) {
    // "EUR 12" alone is likely a value. Beside data that has a header, the numbers of rows check it.
    case Layout::numbers:
      return format_.width > 1 || !has_digit(line) || (companion_ != nullptr && companion_->headings_ > 0);
    case Layout::list: return !is_image_name(cells.back());
    default:
      return line.find(':') == std::string_view::npos &&
             trim(line).find_first_of(delimiters) != std::string_view::npos;
  }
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
  if (cells_.empty() || !is_heading(line, cells_)) {
    delimiter_ = has_pairs && likeliest != ';' ? ' ' : likeliest.value_or(' ');
    return true;
  }
  require(headings_ < most_headings, first_heading_);
  ++headings_;
  empty_row_.clear();  // it only set a title apart
  if (first_heading_.empty()) first_heading_ = describe_word() + ", and no row of numbers follows closely";
  split_cells(line, ' ', cells_);
  const bool is_like_row = std::ssize(cells_) == format_.width && !are_names(cells_);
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
  Table whole({}, format_);
  whole.sources_ = {sources_[next_source_ - 1]};
  whole.companion_ = companion_;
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
  const bool has_overflowed = std::isinf(*number) && has_digit(cell);
  if (has_overflowed || !is_in_range(*number, dtype)) fail_at(column, quoted(cell), " does not fit ", dtype);
  return *number;
}

float Table::exact_float(std::string_view cell, size_t column, std::string_view advice) {
  const auto number = static_cast<float>(real(cell, column, DType::float32));
  if (std::abs(number) < 0x1p24F) return number;
  if (const std::optional<int64_t> whole = whole_number_in(cell);
      whole && (number >= 0x1p63F || static_cast<int64_t>(number) != *whole))
    fail_at(column, quoted(cell), " cannot be held exactly in float32", advice);
  return number;
}

int64_t Table::integer(std::string_view cell, size_t column, DType dtype) {
  const std::optional<int64_t> exact = integer_in(cell);
  if (exact && is_in_range(static_cast<double>(*exact), dtype)) return *exact;
  const double number = real(cell, column, dtype);
  if (number != std::trunc(number)) fail_at(column, quoted(cell), " is not a whole number");
  if (const std::optional<int64_t> whole = whole_number_in(cell)) return *whole;
  if (std::abs(number) >= 0x1p53) fail_at(column, quoted(cell), " is too large to be read exactly");
  return static_cast<int64_t>(number);
}

}  // namespace mx::io
