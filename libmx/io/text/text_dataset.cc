#include "text/text_dataset.h"

#include <filesystem>
#include <ranges>

#include "mx/common/file.h"
#include "mx/kernels/convert.h"

namespace mx::io {
namespace {

constexpr size_t shuffle_window_bytes = size_t{64} << 20;

size_t bytes_of(const Example& example) {
  return sizeof(example) + example.data.size() + example.label.size();
}

}  // namespace

void TextDataset::append_number(std::string& out, Table& table, std::string_view cell, size_t column) const {
  constexpr std::string_view advice =
      "; pass dtype='int64' or 'float64' to keep it, or dtype='float32' to round it";
  if (!batching.dtype) return append_bytes(out, table.exact_float(cell, column, advice));
  const DType dtype = *batching.dtype;
  if (dtype == DType::float32) return append_bytes(out, static_cast<float>(table.real(cell, column, dtype)));
  out.resize(out.size() + size_of(dtype));
  void* target = out.data() + out.size() - size_of(dtype);
  if (is_floating(dtype)) {
    const double number = table.real(cell, column, dtype);
    convert_elements(&number, DType::float64, target, dtype, 1);
  } else {
    const int64_t number = table.integer(cell, column, dtype);
    convert_elements(&number, DType::int64, target, dtype, 1);
  }
}

void TextDataset::reading_fields(Fields& f) {
  batching.size_fields(f);
  batching.output_fields(f);
  f.choice("decimal", decimal_, {".", ","}, "The decimal mark, where the files leave it in doubt.")
      .unlisted();
  f("header", has_header_, "The first row of each file is a header, whatever it holds.").unlisted();
  f("shuffle", shuffles_, "Shuffle the rows in each epoch, within a window of 64 MiB.").unlisted();
  f("seed", seed_, "Seed of the shuffling.").unlisted();
}

std::optional<std::string> TextDataset::take_option(std::string& path, std::string_view format,
                                                    std::string_view key) {
  const size_t mark = path.rfind('?');
  std::error_code ignored;
  if (path.find('=', mark) == std::string::npos || std::filesystem::exists(local_path(path), ignored))
    return {};
  std::optional<std::string> value;
  for (const auto part : std::views::split(std::string_view(path).substr(mark + 1), '&')) {
    const std::string_view option(part.begin(), part.end());
    if (!key.empty() && option.starts_with(text(key, "="))) {
      value = option.substr(key.size() + 1);
    } else {
      require(option == text("format=", format), path, ": the option ", quoted(option), " is not supported");
    }
  }
  path.erase(mark);
  return value;
}

void TextDataset::open_tables(Table::Layout layout) {
  const auto format = [&](const Shape& shape) {
    return Table::Format{layout, layout == Table::Layout::numbers ? shape.elements() : 0, decimal_,
                         has_header_};
  };
  data_.emplace(list_files(data_path), format(data_shape));
  if (has_labels()) labels_.emplace(list_files(label_path), format(label_shape)).follow(*data_);
  // One row shows whether the files can be read; only sharing needs them counted.
  while (next_row() && share.parts > 1) {
  }
  require(row_ > 0, data_path, " holds no rows");
  range_ = share.range(share.parts > 1 ? row_ : UINT64_MAX);
}

bool TextDataset::next_row() {
  const bool has_row = data_->next();
  if (labels_ && labels_->next() != has_row) {
    fail((has_row ? data_ : labels_)->place(), ": this is row ", row_ + 1, ", but ",
         has_row ? label_path : data_path, " has only ", row_, " rows");
  }
  if (has_row) ++row_;
  return has_row;
}

void TextDataset::rewind(uint64_t pass) {
  data_->rewind();
  if (labels_) labels_->rewind();
  row_ = 0;
  window_.clear();
  window_bytes_ = 0;
  random_ = RandomStream(key_of_seed(seed_), pass);
  while (row_ < range_.first && next_row()) {
  }
}

bool TextDataset::read_in_order(Example& example) {
  example.id = row_;
  if (row_ == range_.second || !next_row()) return false;
  parse(*data_, labels_ ? &*labels_ : nullptr, example);
  return true;
}

bool TextDataset::read(Example& example) {
  if (!shuffles_) return read_in_order(example);
  while (window_bytes_ < shuffle_window_bytes) {
    Example ahead;
    if (!read_in_order(ahead)) break;
    window_bytes_ += bytes_of(window_.emplace_back(std::move(ahead)));
  }
  if (window_.empty()) return false;
  std::swap(window_[random_.below(window_.size())], window_.back());
  example = std::move(window_.back());
  window_.pop_back();
  window_bytes_ -= bytes_of(example);
  return true;
}

}  // namespace mx::io
