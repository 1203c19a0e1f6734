#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace mx {

/// IEEE binary16. Conversions have no branches, so that loops over them vectorise.
struct Float16 {
  uint16_t bits;

  static Float16 from(float value) {
    const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
    const float size = std::abs(value);
    const auto wide = std::bit_cast<uint32_t>(size);
    const uint32_t normal = (wide - ((127 - 15) << 23) + 0xFFF + ((wide >> 13) & 1)) >> 13;
    // The last place of 0.5 is worth 2^-24, as is that of a subnormal: the addition does the rounding.
    const uint32_t subnormal = std::bit_cast<uint32_t>(size + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    uint32_t result = size < 0x1p-14F ? subnormal : normal;
    result = size >= 65520.0F ? 0x7C00 : result;
    result = std::isnan(size) ? 0x7E00 : result;
    return {static_cast<uint16_t>(sign | result)};
  }

  float to_float() const {
    const uint32_t size = bits & 0x7FFFU;
    const uint32_t normal = (size << 13) + ((size >= 0x7C00 ? 255 - 31 : 127 - 15) << 23);
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F);
    return std::bit_cast<float>(((bits & 0x8000U) << 16) | (size < 0x400 ? subnormal : normal));
  }
};

/// The upper half of a float.
struct BFloat16 {
  uint16_t bits;

  static BFloat16 from(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = wide + 0x7FFF + ((wide >> 16) & 1);
    return {static_cast<uint16_t>(std::isnan(value) ? 0x7FC0 : rounded >> 16)};
  }

  float to_float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace mx
