#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "mx/common/parallel.h"
#include "mx/common/shape.h"
#include "mx/kernels/vectorize.h"
#include "mx/resource/scratch.h"

namespace mx {

// An integer that compares as `value` does, with NaN above all else.
template <class T, class Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>
Key sort_key(T value) {
  constexpr Key middle = Key{1} << ((8 * sizeof(T)) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(value) ^ middle;
  } else {
    const auto bits = std::bit_cast<Key>(value);
    const Key negative = -(bits / middle);
    const Key key = middle + (((bits & ~middle) ^ negative) - negative);
    return key | -Key{std::isnan(value)};
  }
}

/// Finds the order of a few short lines of floats at once, one in each lane of a vector. Batcher's network
/// compares the same places whatever the values are, so it needs no branch.
class SortingNetwork {
 public:
  static constexpr int64_t lanes = 4;
  static constexpr int64_t longest = 2048;

  SortingNetwork(int64_t size, bool is_ascend)
      : size_(size), flip_(is_ascend ? 0 : ~0U), entries_(size * lanes) {}

  // Key and position together are the fraction of a double, of which vectors can take the minimum.
  void load(const std::array<const float*, lanes>& lines, int64_t stride) {
    vectorized([lines, stride, entries = entries_.data(), size = size_, flip = flip_] {
      for (int64_t at = 0; at < size; ++at) {
        std::array<float, lanes> values;
#pragma GCC unroll 4
        for (int64_t lane = 0; lane < lanes; ++lane) values[lane] = lines[lane][at * stride];
#pragma omp simd
        for (int64_t lane = 0; lane < lanes; ++lane) {
          const uint64_t key = sort_key(values[lane]) ^ flip;
          entries[(at * lanes) + lane] =
              std::bit_cast<double>(std::bit_cast<uint64_t>(1.0) | (key << 16) | at);
        }
      }
    });
  }

  void sort() {
    vectorized([entries = entries_.data(), end = size_ * lanes] {
      // Orders each entry whose `bit` is as in `first` with the one `distance` after it.
      const auto exchange = [=](int64_t bit, int64_t first, int64_t distance) {
        const int64_t span = end - distance - first;
        const int64_t pairs = (span / (2 * bit) * bit) + std::min(span % (2 * bit), bit);
#pragma GCC unroll 2
        for (int64_t pair = 0; pair < pairs; pair += lanes) {
          double* low = entries + first + pair + (pair & -bit);
          double* high = low + distance;
#pragma omp simd
          for (int64_t lane = 0; lane < lanes; ++lane) {
            const double a = low[lane];
            const double b = high[lane];
            low[lane] = a < b ? a : b;
            high[lane] = a > b ? a : b;
          }
        }
      };
      const auto half = static_cast<int64_t>(std::bit_ceil<uint64_t>(end) / 2);
      for (int64_t bit = half; bit >= lanes; bit /= 2) {
        exchange(bit, 0, bit);
        for (int64_t reach = half; reach > bit; reach /= 2) exchange(bit, bit, reach - bit);
      }
    });
  }

  void store(int64_t lane, int64_t count, int64_t* positions, int64_t stride) const {
    const double* entries = entries_.data() + lane;
    for (int64_t at = 0; at < count; ++at)
      positions[at * stride] = std::bit_cast<int64_t>(entries[at * lanes]) & 0xFFFF;
  }

 private:
  int64_t size_;
  uint32_t flip_;
  Scratch<double> entries_;
};

/// Finds the order of lines of one size, whose elements are read as `T`. `Key` is as wide, and holds any
/// position.
template <class T, class Key>
class LineSorter {
 public:
  LineSorter(int64_t size, bool is_ascend) : size_(size), flip_(is_ascend ? 0 : ~Key{0}) {}

  /// Writes the positions of the first `count` elements. Both lines have their elements `stride` apart.
  void sort(const T* line, int64_t stride, int64_t count, int64_t* positions) {
    const Entry* sorted = count < size_ / 32 ? select(line, stride, count) : sort_all(line, stride);
    parallel_each(count, 1, [=](int64_t index) { positions[index * stride] = sorted[index].position; });
  }

 private:
  struct Entry {
    Key key;
    Key position;

    bool operator<(const Entry& other) const {
      return key != other.key ? key < other.key : position < other.position;
    }
  };

  // A small heap rejects most blocks of elements with a few comparisons of vectors.
  const Entry* select(const T* line, int64_t stride, int64_t count) {
    constexpr int64_t block = 32;
    heap_.clear();
    for (int64_t at = 0; at < count; ++at)
      heap_.push_back({sort_key(line[at * stride]) ^ flip_, static_cast<Key>(at)});
    std::make_heap(heap_.begin(), heap_.end());
    for (int64_t first = count; first < size_; first += block) {
      if (stride == 1) {
        vectorized_for<T>([&first, line, size = size_, flip = flip_, worst = heap_[0].key] {
          for (; first + block <= size; first += block) {
            int better = 0;
            for (int64_t at = 0; at < block; ++at)
              better |= (sort_key(line[first + at]) ^ flip) < worst ? 1 : 0;
            if (better != 0) return;
          }
        });
      }
      for (int64_t at = first; at < std::min(size_, first + block); ++at) {
        const Key key = sort_key(line[at * stride]) ^ flip_;
        if (key >= heap_[0].key) continue;
        std::pop_heap(heap_.begin(), heap_.end());
        heap_.back() = {key, static_cast<Key>(at)};
        std::push_heap(heap_.begin(), heap_.end());
      }
    }
    std::sort_heap(heap_.begin(), heap_.end());
    return heap_.data();
  }

  // A radix sort, on the bits in which the keys differ.
  const Entry* sort_all(const T* line, int64_t stride) {
    if (!room_) room_.emplace(2 * size_);
    Entry* entries = room_->data();
    Entry* spare = entries + size_;
    Key differing = 0;
    vectorized_for<T>([=, &differing, size = size_, flip = flip_] {
      const Key first = sort_key(line[0]);
      Key found = 0;
      for (int64_t at = 0; at < size; ++at) {
        const Key key = sort_key(line[at * stride]);
        entries[at] = {static_cast<Key>(key ^ flip), static_cast<Key>(at)};
        found |= key ^ first;
      }
      differing = found;
    });
    if (differing == 0) return entries;
    const int lowest = std::countr_zero(differing);
    const int bits = std::bit_width(differing) - lowest;
    const auto passes = static_cast<int>(ceil_div(bits, size_ < 4096 ? 8 : 11));
    if (size_ < int64_t{12} * passes) {
      std::sort(entries, spare);
      return entries;
    }
    const auto digit_bits = static_cast<int>(ceil_div(bits, passes));
    for (int shift = lowest; shift < lowest + bits; shift += digit_bits) {
      distribute(entries, spare, shift, int64_t{1} << digit_bits);
      std::swap(entries, spare);
    }
    return entries;
  }

  /// Orders entries by one digit, and keeps the order of those that share it. Each thread takes a piece.
  void distribute(const Entry* from, Entry* to, int shift, int64_t digits) {
    const int pieces = threads_for(static_cast<double>(size_));
    starts_.assign(pieces * digits, 0);
    const auto for_entries = [&](auto visit) {
      parallel_tasks(pieces, pieces, [=, this](int64_t piece, int /*member*/) {
        Key* starts = &starts_[piece * digits];
        const int own_shift = shift;
        const Key mask = digits - 1;
        const Entry* end = from + (size_ * (piece + 1) / pieces);
#pragma GCC unroll 4
        for (const Entry* entry = from + (size_ * piece / pieces); entry < end; ++entry)
          visit(*entry, starts[(entry->key >> own_shift) & mask]);
      });
    };
    for_entries([](Entry /*entry*/, Key& count) { ++count; });
    if (pieces == 1) {
      std::exclusive_scan(starts_.begin(), starts_.end(), starts_.begin(), Key{0});
    } else {
      Key total = 0;
      for (int64_t digit = 0; digit < digits; ++digit) {
        for (int piece = 0; piece < pieces; ++piece)
          total += std::exchange(starts_[(piece * digits) + digit], total);
      }
    }
    for_entries([to](Entry entry, Key& start) { to[start++] = entry; });
  }

  int64_t size_;
  Key flip_;
  std::vector<Entry> heap_;
  std::optional<Scratch<Entry>> room_;
  std::vector<Key> starts_;
};

}  // namespace mx
