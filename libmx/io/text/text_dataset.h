#pragma once

#include "dataset.h"
#include "text/table.h"

namespace mx::io {

/// Examples that are the rows of one table, perhaps with labels in the rows of another.
class TextDataset : public Dataset {
 public:
  void rewind(uint64_t pass) final;
  bool read(Example& example) final;

 protected:
  /// Those that MXNet lacks are unlisted.
  void reading_fields(Fields& f);
  /// Removes MXNet's "?KEY=VALUE&..." from `path`, and returns the value of `key`. It may also name `format`.
  static std::optional<std::string> take_option(std::string& path, std::string_view format,
                                                std::string_view key = {});
  void open_tables(Table::Layout layout);
  /// Appends the number in `cell`, which is in `column` of `table`, as an element of the dtype.
  void append_number(std::string& out, Table& table, std::string_view cell, size_t column) const;
  /// Reads the current rows. `labels` is null without a file of labels.
  virtual void parse(Table& data, Table* labels, Example& example) = 0;

  bool has_labels() const { return !label_path.empty() && label_path != "NULL"; }
  Table& data_table() { return *data_; }
  Table& label_table() { return *labels_; }
  DType dtype() const { return batching.dtype.value_or(DType::float32); }

  std::string data_path;
  std::string label_path = "NULL";
  Dims data_shape;
  Dims label_shape = {1};
  Share share;

 private:
  bool next_row();
  bool read_in_order(Example& example);

  std::optional<Table::Decimal> decimal_;
  bool has_header_ = false;
  bool shuffles_ = false;
  int seed_ = 0;

  std::optional<Table> data_;
  std::optional<Table> labels_;
  std::pair<uint64_t, uint64_t> range_;
  uint64_t row_ = 0;

  // Text can only be read in order, so shuffling draws from the examples that were read ahead.
  std::vector<Example> window_;
  size_t window_bytes_ = 0;
  RandomStream random_{{}, 0};
};

/// Appends the bytes of `value`.
template <class T>
void append_bytes(std::string& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

}  // namespace mx::io
