#include "mx/ndarray/sparse.h"
#include "text/text_dataset.h"

namespace mx::io {
namespace {

/// A matrix in compressed sparse rows. The columns of a row ascend, and none repeats.
struct CsrTriple {
  TensorType type;
  std::vector<int64_t> row_starts;
  std::vector<int64_t> columns;
  std::string values;  ///< Elements of the type's dtype.
};

NDArray array_from(const void* data, size_t count, DType dtype) {
  NDArray array({{static_cast<int64_t>(count)}, dtype});
  std::copy_n(static_cast<const char*>(data), array.type().bytes(), array.view().as<char>());
  return array;
}

NDArray array_from_csr(const CsrTriple& csr) {
  return sparse_array(with_storage(csr.type, StorageType::csr),
                      {array_from(csr.values.data(), csr.columns.size(), csr.type.dtype),
                       array_from(csr.columns.data(), csr.columns.size(), DType::int64),
                       array_from(csr.row_starts.data(), csr.row_starts.size(), DType::int64)});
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
    f("label_shape", label_shape, "The number of columns of `label_libsvm`.").at_least(1);
    share.fields(f);
    reading_fields(f);
  }

  void open() override {
    require(data_shape.size() == 1, "data_shape must have one axis, but is ", data_shape);
    require(label_shape.size() == 1, "label_shape must have one axis, but is ", label_shape);
    require(has_labels() == (label_shape[0] > 1),
            "label_shape must be more than (1,) with label_libsvm, and (1,) without it, but is ",
            label_shape);
    if (!has_labels()) dense_types.label = {{}, dtype()};
    open_tables(Table::Layout::pairs);
  }

  void finish(std::span<const Example> examples, Batch& batch) const override {
    batch.data = array_from_csr(join_rows(examples, &Example::data, data_shape[0]));
    if (has_labels()) batch.label = array_from_csr(join_rows(examples, &Example::label, label_shape[0]));
  }

 private:
  struct Pair {
    int64_t index;
    size_t column;  // of the text
    std::string_view value;
  };

  void parse(Table& data, Table* labels, Example& example) override {
    example.data = parse_pairs(data, data_shape[0], "data_shape");
    if (labels != nullptr) {
      example.label = parse_pairs(*labels, label_shape[0], "label_shape");
    } else {
      append_number(example.label, data, data.cells()[0], 0, dtype());
    }
  }

  std::string parse_pairs(Table& table, int64_t width, const char* setting) {
    const Cells& cells = table.cells();
    pairs_.clear();
    if (cells[0].find(':') != std::string_view::npos)
      table.fail_at(0, "a row starts with a label, not ", quoted(cells[0]));
    for (size_t column = 1; column < cells.size(); ++column) {
      const std::string_view cell = cells[column];
      if (cell.starts_with("qid:")) continue;
      const size_t colon = cell.find(':');
      const std::optional<int64_t> index = integer_in(trim(cell.substr(0, colon)));
      if (colon == std::string_view::npos || !index)
        table.fail_at(column, "expected INDEX:VALUE, not ", quoted(cell));
      if (*index < 0 || *index >= width) {
        table.fail_at(column, "index ", *index, " is out of range for ", setting, " (", width, ",)",
                      *index == width ? "; indices count from 0" : "");
      }
      pairs_.push_back({*index, column, trim(cell.substr(colon + 1))});
    }
    if (!std::ranges::is_sorted(pairs_, {}, &Pair::index)) std::ranges::stable_sort(pairs_, {}, &Pair::index);
    if (const auto twice = std::ranges::adjacent_find(pairs_, {}, &Pair::index); twice != pairs_.end())
      table.fail_at(twice[1].column, "index ", twice->index, " appears twice");
    std::string row;
    for (const Pair& pair : pairs_) append_bytes(row, pair.index);
    for (const Pair& pair : pairs_) append_number(row, table, pair.value, pair.column, dtype());
    return row;
  }

  CsrTriple join_rows(std::span<const Example> examples, std::string Example::* part, int64_t width) const {
    CsrTriple csr{{{batching.size, width}, dtype()}, {0}};
    for (const Example& example : examples) {
      const std::string& row = example.*part;
      const size_t entries = row.size() / (sizeof(int64_t) + size_of(dtype()));
      csr.columns.resize(csr.columns.size() + entries);
      std::copy_n(row.data(), entries * sizeof(int64_t),
                  reinterpret_cast<char*>(csr.columns.data() + csr.row_starts.back()));
      csr.values.append(row, entries * sizeof(int64_t));
      csr.row_starts.push_back(std::ssize(csr.columns));
    }
    csr.row_starts.resize(batching.size + 1, std::ssize(csr.columns));
    return csr;
  }

  std::vector<Pair> pairs_;
};

}  // namespace

std::unique_ptr<Dataset> make_libsvm_dataset() { return std::make_unique<LibSvmDataset>(); }

}  // namespace mx::io
