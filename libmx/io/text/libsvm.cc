#include <cstdio>

#include "mx/common/parse.h"
#include "mx/ndarray/sparse.h"
#include "text/text_dataset.h"

namespace mx::io {
namespace {

NDArray array_from(const void* data, size_t count, DType dtype) {
  NDArray array({{static_cast<int64_t>(count)}, dtype});
  std::copy_n(static_cast<const char*>(data), array.type().bytes(), array.view().as<char>());
  return array;
}

// As in MXNet, indices start at 1 for a positive mode, and for a negative one if none of them is 0.
int64_t first_index_of(Table& table, const std::optional<std::string>& indexing_mode) {
  const int64_t mode =
      at_place([] { return "indexing_mode"; }, [&] { return parse_integer(indexing_mode.value_or("0")); });
  if (mode >= 0) return mode > 0 ? 1 : 0;
  const auto is_at_zero = [](std::string_view cell) {
    return integer_in(trim(cell.substr(0, cell.find(':')))) == 0;
  };
  for (table.rewind(); table.next();) {
    if (std::any_of(table.cells().begin() + 1, table.cells().end(), is_at_zero)) return 0;
  }
  return 1;
}

/// An example keeps a sparse row as its columns, followed by its values.
class LibSvmDataset final : public TextDataset {
 public:
  void fields(Fields& f) override {
    f("data_libsvm", data_path,
      "A file whose rows are a label and INDEX:VALUE pairs, or a folder of such files.")
        .required();
    f("data_shape", data_shape, "The number of columns.").required().at_least(1);
    f("label_libsvm", label_path, "A file whose pairs are the labels, instead of the rows' first numbers.");
    f("label_shape", label_shape,
      "The number of columns of `label_libsvm`. Without that, (2,) gives LABEL:WEIGHT as two labels.")
        .at_least(1);
    share.fields(f);
    reading_fields(f);
  }

  void open() override {
    require(data_shape.size() == 1, "data_shape must have one axis, but is ", data_shape);
    require(label_shape.size() == 1, "label_shape must have one axis, but is ", label_shape);
    require(
        has_labels() ? label_shape[0] > 1 : label_shape[0] <= 2,
        "label_shape must be more than (1,) with label_libsvm, and without it (1,), or (2,) for a label and "
        "its weight, but is ",
        label_shape);
    if (!has_labels()) dense_types.label = {gives_weights() ? Shape{2} : Shape{}, dtype()};
    const std::optional<std::string> data_mode = take_option(data_path, "libsvm", "indexing_mode");
    const std::optional<std::string> label_mode = take_option(label_path, "libsvm", "indexing_mode");
    open_tables(Table::Layout::pairs);
    data_table().rewind();
    const bool starts_with_weight =
        data_table().next() && data_table().cells()[0].find(':') != std::string_view::npos;
    // Elsewhere LABEL:WEIGHT is more likely the first pair of a row that lacks its label.
    has_weights_ = gives_weights() || (starts_with_weight && !has_labels());
    if (has_weights_ && !gives_weights()) {
      std::fprintf(stderr,
                   "libmx: the rows of %s start with LABEL:WEIGHT. As in MXNet, batches hold no weights; "
                   "label_shape=(2,) gives each label with its weight\n",
                   data_path.c_str());
    }
    first_data_index_ = first_index_of(data_table(), data_mode);
    if (has_labels()) first_label_index_ = first_index_of(label_table(), label_mode);
  }

  void finish(std::span<const Example> examples, Batch& batch) const override {
    batch.data = join_rows(examples, &Example::data, data_shape[0]);
    if (has_labels()) batch.label = join_rows(examples, &Example::label, label_shape[0]);
  }

 private:
  struct Pair {
    int64_t index;
    size_t column;  // of the text
    std::string_view value;
  };

  bool gives_weights() const { return !has_labels() && label_shape[0] == 2; }

  void parse(Table& data, Table* labels, Example& example) override {
    example.data = parse_pairs(data, first_data_index_, data_shape[0], "data_shape");
    example.label = labels != nullptr
                        ? parse_pairs(*labels, first_label_index_, label_shape[0], "label_shape")
                        : parse_label(data);
  }

  std::string parse_label(Table& table) const {
    const std::string_view cell = table.cells()[0];
    const size_t colon = cell.find(':');
    const std::string_view weight = colon == std::string_view::npos ? "1" : trim(cell.substr(colon + 1));
    std::string label;
    append_number(label, table, trim(cell.substr(0, colon)), 0);
    if (gives_weights()) {
      append_number(label, table, weight, 0);
    } else if (colon != std::string_view::npos) {
      table.real(weight, 0, DType::float64);
    }
    return label;
  }

  std::string parse_pairs(Table& table, int64_t first_index, int64_t width, const char* setting) {
    const Cells& cells = table.cells();
    pairs_.clear();
    if (!has_weights_ && cells[0].find(':') != std::string_view::npos) {
      table.fail_at(0, "a row starts with a label, not ", quoted(cells[0]),
                    has_labels() ? "" : "; if that is LABEL:WEIGHT, pass label_shape=(2,)");
    }
    for (size_t column = 1; column < cells.size(); ++column) {
      const std::string_view cell = cells[column];
      if (cell.starts_with("qid:")) continue;
      const size_t colon = cell.find(':');
      const std::optional<int64_t> index = integer_in(trim(cell.substr(0, colon)));
      if (colon == std::string_view::npos || !index)
        table.fail_at(column, "expected INDEX:VALUE, not ", quoted(cell));
      if (*index < first_index || *index - first_index >= width) {
        table.fail_at(column, "index ", *index, " is out of range for ", setting, " (", width, ",)",
                      first_index == 1 ? "; indices count from 1" : "",
                      first_index == 0 && *index == width
                          ? "; indices count from 0, or from 1 with ?indexing_mode=1 after the path"
                          : "");
      }
      pairs_.push_back({*index, column, trim(cell.substr(colon + 1))});
    }
    if (!std::ranges::is_sorted(pairs_, {}, &Pair::index)) std::ranges::stable_sort(pairs_, {}, &Pair::index);
    if (const auto twice = std::ranges::adjacent_find(pairs_, {}, &Pair::index); twice != pairs_.end())
      table.fail_at(twice[1].column, "index ", twice->index, " appears twice");
    std::string row;
    for (const Pair& pair : pairs_) append_bytes(row, pair.index - first_index);
    for (const Pair& pair : pairs_) append_number(row, table, pair.value, pair.column);
    return row;
  }

  /// The columns of a row ascend, and none repeats, so the result needs no check.
  NDArray join_rows(std::span<const Example> examples, std::string Example::* part, int64_t width) const {
    std::vector<int64_t> row_starts = {0};
    std::vector<int64_t> columns;
    std::string values;
    for (const Example& example : examples) {
      const std::string& row = example.*part;
      const size_t entries = row.size() / (sizeof(int64_t) + size_of(dtype()));
      columns.resize(columns.size() + entries);
      std::copy_n(row.data(), entries * sizeof(int64_t),
                  reinterpret_cast<char*>(columns.data() + row_starts.back()));
      values.append(row, entries * sizeof(int64_t));
      row_starts.push_back(std::ssize(columns));
    }
    row_starts.resize(batching.size + 1, std::ssize(columns));
    return sparse_array({{batching.size, width}, dtype(), StorageType::csr},
                        {array_from(values.data(), columns.size(), dtype()),
                         array_from(columns.data(), columns.size(), DType::int64),
                         array_from(row_starts.data(), row_starts.size(), DType::int64)});
  }

  bool has_weights_ = false;
  int64_t first_data_index_ = 0;
  int64_t first_label_index_ = 0;
  std::vector<Pair> pairs_;
};

}  // namespace

std::unique_ptr<Dataset> make_libsvm_dataset() { return std::make_unique<LibSvmDataset>(); }

}  // namespace mx::io
