#include "text/text_dataset.h"

namespace mx::io {
namespace {

class CsvDataset final : public TextDataset {
 public:
  void fields(Fields& f) override {
    f("data_csv", data_path, "A file with one example a row, or a folder of such files.").required();
    f("data_shape", data_shape, "The shape of one example.").required().at_least(1);
    f("label_csv", label_path, "The same for labels. Without it they are 0.");
    f("label_shape", label_shape, "The shape of one label.").at_least(1);
    share.fields(f, false);
    reading_fields(f);
  }

  void open() override {
    const bool is_one_number = !has_labels() || label_shape == Dims{1};
    dense_types = {{data_shape, dtype()}, {is_one_number ? Shape{} : Shape(label_shape), dtype()}};
    take_option(data_path, "csv");
    take_option(label_path, "csv");
    open_tables(Table::Layout::numbers);
  }

 private:
  void parse(Table& data, Table* labels, Example& example) override {
    example.data = parse_row(data, data_shape, "data_shape");
    example.label = labels != nullptr ? parse_row(*labels, label_shape, "label_shape")
                                      : std::string(size_of(dtype()), '\0');
  }

  std::string parse_row(Table& table, const Shape& shape, const char* setting) const {
    const Cells& cells = table.cells();
    const size_t width = shape.elements();
    const size_t present = std::min(width, cells.size());
    std::string row;
    row.reserve(present * size_of(dtype()));
    for (size_t column = 0; column < present; ++column) append_number(row, table, cells[column], column);
    if (cells.size() != width)
      table.fail_at(present, "the row has ", cells.size(), " values, but ", setting, " ", shape, " needs ",
                    width);
    return row;
  }
};

}  // namespace

std::unique_ptr<Dataset> make_csv_dataset() { return std::make_unique<CsvDataset>(); }

}  // namespace mx::io
