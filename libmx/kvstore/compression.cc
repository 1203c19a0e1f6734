#include "compression.h"

#include <cmath>

#include "mx/common/error.h"
#include "mx/common/parallel.h"
#include "mx/common/parse.h"
#include "mx/kernels/vectorize.h"
#include "mx/ndarray/invoke.h"

namespace mx::kvstore {
namespace {

// Byte i holds elements i, i + n, i + 2n and i + 3n, where n is the number of bytes. So all loops are
// contiguous. The low bit of a code adds the threshold, and the high one subtracts it.
constexpr int codes_per_byte = 4;

int64_t code_bytes(const TensorType& type) { return ceil_div(type.shape.elements(), codes_per_byte); }

/// Calls `body(first_element, first_byte, count, shift)` on runs that cover the elements.
template <class Body>
void for_each_run(const TensorType& type, const Body& body) {
  const int64_t bytes = code_bytes(type);
  parallel_for(bytes, codes_per_byte, [&](int64_t begin, int64_t end) {
    for (int quarter = 0; quarter < codes_per_byte; ++quarter) {
      const int64_t first = (quarter * bytes) + begin;
      const int64_t count = std::min(end - begin, type.shape.elements() - first);
      if (count > 0) body(first, begin, count, 2 * quarter);
    }
  });
}

void encode_run(const float* values, float* remainders, uint8_t* codes, int64_t count, int shift,
                float threshold) {
  vectorized([=] {
#pragma omp simd
    for (int64_t index = 0; index < count; ++index) {
      const float due = remainders[index] + values[index];
      const int up = due >= threshold ? 1 : 0;
      const int down = due <= -threshold ? 1 : 0;
      remainders[index] = due - (static_cast<float>(up - down) * threshold);
      codes[index] = (shift == 0 ? 0 : codes[index]) | ((up | (down << 1)) << shift);
    }
  });
}

void add_run(const uint8_t* codes, float* sums, int64_t count, int shift, float threshold) {
  vectorized([=] {
#pragma omp simd
    for (int64_t index = 0; index < count; ++index) {
      const int code = codes[index] >> shift;
      sums[index] += static_cast<float>((code & 1) - (code >> 1 & 1)) * threshold;
    }
  });
}

}  // namespace

Compressor::Compressor(const Attributes& settings) {
  for (const Attribute& setting : settings) {
    require(setting.key == "type" || setting.key == "threshold", "gradient compression has no setting '",
            setting.key, "'; it has type and threshold");
  }
  const std::string* type = find_attribute(settings, "type");
  require(type != nullptr, "gradient compression needs a type, which is 2bit or none");
  require(*type == "2bit" || *type == "none", "the type of gradient compression is 2bit or none, not '",
          *type, "'");
  if (*type == "none") return;
  const std::string* threshold = find_attribute(settings, "threshold");
  const auto place = [] { return "the threshold of gradient compression"; };
  threshold_ = threshold == nullptr
                   ? 0.5F
                   : static_cast<float>(at_place(place, [&] { return parse_real(*threshold); }));
  require(threshold_ > 0 && std::isfinite(threshold_), place(), " must be above 0, not ", threshold_);
}

void Compressor::check(const Slot& slot) const {
  if (is_on() && slot.type.dtype != DType::float32)
    fail("gradient compression needs float32, but ", slot.name(), " is ", slot.type.dtype);
}

NDArray Compressor::encode(const Slot& slot, size_t sender, const NDArray& value) {
  NDArray& remainder = remainders_[{slot.index, sender}];
  if (remainder.is_none()) remainder = zeros(slot.type, {});
  const NDArray codes({{code_bytes(slot.type)}, DType::uint8});
  const auto work = [=, threshold = threshold_] {
    for_each_run(value.type(), [&](int64_t element, int64_t byte, int64_t count, int shift) {
      encode_run(value.view().as<float>() + element, remainder.view().as<float>() + element,
                 codes.view().as<uint8_t>() + byte, count, shift, threshold);
    });
  };
  engine::push(work, {{value.variable()}, {remainder.variable(), codes.variable()}},
               WorkSize{slot.type.bytes()}.demand(), codes.type().bytes());
  return codes;
}

NDArray decode(const NDArray& codes, const TensorType& type, float threshold) {
  const NDArray sum(type);
  const auto work = [=] {
    for_each_run(type, [&](int64_t element, int64_t byte, int64_t count, int shift) {
      float* sums = sum.view().as<float>() + element;
      std::fill_n(sums, count, 0.0F);
      for (int64_t first = byte; first < codes.shape().elements(); first += code_bytes(type))
        add_run(codes.view().as<uint8_t>() + first, sums, count, shift, threshold);
    });
  };
  engine::push(work, {{codes.variable()}, {sum.variable()}}, WorkSize{type.bytes()}.demand(), type.bytes());
  return sum;
}

}  // namespace mx::kvstore
