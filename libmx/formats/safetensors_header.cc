#include "safetensors_header.h"

#include <nlohmann/json.hpp>

#include "mx/common/error.h"

namespace mx {
namespace {

using Json = nlohmann::json;

/// Takes the header piece by piece. A tree of it would lose the order, and could be many times as large.
class HeaderReader final : public Json::json_sax_t {
 public:
  bool start_object(size_t /*size*/) override {
    if (level_ != in_header && level_ != outside) other_value();
    return enter();
  }

  bool start_array(size_t /*size*/) override {
    if (Dims* numbers = list_of_field(); numbers != nullptr && level_ == in_entry) {
      numbers->clear();
      has_shape_ = has_shape_ || field_ == "shape";
    } else {
      other_value();
    }
    return enter();
  }

  bool end_object() override {
    if (--level_ == in_header && !is_metadata_) {
      const TensorEntry& tensor = header.tensors.back();
      check(!tensor.dtype.empty() && has_shape_ && !tensor.offsets.empty(),
            "it needs a dtype, a shape and data_offsets");
    }
    return true;
  }

  bool end_array() override {
    --level_;
    return true;
  }

  bool key(std::string& name) override {
    if (level_ == in_header) {
      field_.clear();
      has_shape_ = false;
      is_metadata_ = name == metadata_key;
      if (!is_metadata_) header.tensors.push_back({name});
    } else if (level_ == in_entry) {
      field_ = name;
      if (is_metadata_ && name == list_mark) header.is_list = true;
    }
    return true;
  }

  bool string(std::string& value) override {
    if (is_metadata_ || field_ != "dtype") return other_value();
    header.tensors.back().dtype = value;
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    Dims* numbers = list_of_field();
    if (numbers == nullptr || level_ != in_list || !std::in_range<int64_t>(value)) return other_value();
    check(std::ssize(*numbers) < max_rank, "its ", field_, " has more than ", max_rank, " numbers");
    numbers->push_back(static_cast<int64_t>(value));
    return true;
  }

  bool null() override { return other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*source*/) override { return other_value(); }
  bool binary(Json::binary_t& /*value*/) override { return other_value(); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view reason = error.what();
    fail("the safetensors header is not valid JSON:", reason.substr(reason.find(']') + 1, 300));
  }

  SafetensorsHeader header;

 private:
  static constexpr int outside = 0;
  static constexpr int in_header = 1;
  static constexpr int in_entry = 2;
  static constexpr int in_list = 3;
  static constexpr int deepest = 128;

  bool enter() {
    require(++level_ <= deepest, "the safetensors header is nested more than ", deepest, " deep");
    return true;
  }

  Dims* list_of_field() {
    if (is_metadata_) return nullptr;
    if (field_ == "shape") return &header.tensors.back().shape;
    return field_ == "data_offsets" ? &header.tensors.back().offsets : nullptr;
  }

  /// A value that is of no use where it stands. Metadata and unknown fields may hold anything.
  bool other_value() {
    require(level_ != outside, "the safetensors header must be a JSON object");
    if (is_metadata_) return true;
    check(level_ != in_header, "its entry must be a JSON object");
    check(field_ != "dtype", "its dtype must be text");
    check(list_of_field() == nullptr, "its ", field_, " must be a list of whole numbers from 0 to 2^63 - 1");
    return true;
  }

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    require(condition, "tensor ", header.tensors.back().name, ": ", parts...);
  }

  int level_ = outside;
  bool is_metadata_ = false;
  bool has_shape_ = false;  // a scalar's is empty
  std::string field_;
};

}  // namespace

SafetensorsHeader parse_safetensors_header(std::string_view json) {
  HeaderReader reader;
  Json::sax_parse(json, &reader);
  return std::move(reader.header);
}

}  // namespace mx
