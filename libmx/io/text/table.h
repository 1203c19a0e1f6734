#pragma once

#include "mx/common/dtype.h"
#include "text/cells.h"
#include "text/line_reader.h"

namespace mx::io {

/// The rows of data in text files, as people save them. Each file may have its own delimiter, decimal
/// mark, title and header. Blank rows and lines that start with "# " are passed over. Any other line
/// that could be a row of data is one, and is an error if it cannot be read.
class Table {
 public:
  enum class Layout : uint8_t {
    numbers,  ///< Each row is `width` numbers.
    pairs,    ///< A label, then INDEX:VALUE pairs.
    list,     ///< An id, labels and a path.
  };
  enum class Decimal : uint8_t { point, comma };

  struct Format {
    Layout layout;
    int64_t width = 0;
    std::optional<Decimal> decimal;  ///< Found from each file if unset.
    bool has_header = false;         ///< Whether the first row of each file is a header, whatever it holds.
  };

  Table(const std::vector<std::string>& paths, const Format& format);

  /// Where this table's commas or its header are in doubt, those of `other` settle it.
  void follow(const Table& other) { companion_ = &other; }

  void rewind();
  /// Moves to the next row; false after the last.
  bool next();
  const Cells& cells() const { return cells_; }
  char delimiter() const { return *delimiter_; }
  /// The file and line of the row.
  std::string place() const;

  /// The number that `cell`, which is in `column` from 0, holds. It must fit `dtype`.
  double real(std::string_view cell, size_t column, DType dtype);
  /// A float32, where nobody has asked for that type: a whole number, which may be an id, must stay exact.
  float exact_float(std::string_view cell, size_t column, std::string_view advice);
  int64_t integer(std::string_view cell, size_t column, DType dtype = DType::int64);

  template <class... Parts>
  [[noreturn]] void fail_at(size_t column, const Parts&... parts) const {
    fail(place(), ", column ", column + 1, ": ", parts..., advice_on_heading());
  }

 private:
  /// A pipe is copied once. A file is opened anew for each pass.
  struct Source {
    std::string path;
    std::shared_ptr<const InputFile> copy;
  };

  bool next_in_file();
  bool is_row_of_empty_cells() const;
  std::string_view advice_on_heading() const;
  bool find_delimiter(std::string_view line);
  bool fits(const Cells& cells) const;
  bool is_heading(std::string_view line, const Cells& cells) const;
  std::string describe_word() const;
  void check_decimal_mark(std::string_view cell, size_t column);
  bool is_plainly_decimal(std::string_view number, size_t column) const;
  bool shows_decimal_commas() const;

  std::vector<Source> sources_;
  Format format_;
  const Table* companion_ = nullptr;
  size_t next_source_ = 0;

  // Of the current file.
  std::optional<LineReader> lines_;
  std::optional<char> delimiter_;
  std::optional<Decimal> decimal_;
  int headings_ = 0;
  int64_t rows_ = 0;
  // Messages, in case what seemed to be a heading turns out to be a bad row.
  std::string first_heading_;
  std::string spaced_fault_;
  std::string empty_row_;
  std::string_view line_;
  Cells cells_;
};

}  // namespace mx::io
