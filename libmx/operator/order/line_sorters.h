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

/// Finds the order of a few short lines of floats at once, one in each lane of a vector. A bitonic network
/// compares the same places whatever the values are, so it needs no branch.
class SortingNetwork {
 public:
  static constexpr int64_t lanes = 4;
  static constexpr int64_t longest = 2048;

  SortingNetwork(int64_t size, bool is_ascend)
      : size_(size), flip_(is_ascend ? 0 : ~0U), entries_(std::bit_ceil<uint64_t>(size) * lanes) {
    // The padding is larger than any entry, so it stays where it is.
    std::fill(entries_.begin() + (size * lanes), entries_.end(), 2.0);
  }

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
      // Merging sorted runs into one of 2^levels entries takes that many levels of comparisons.
      for (int levels = 1; lanes << (levels - 1) < end; ++levels) {
        int left = (levels - 1) / 3 * 3;
        if (levels - left == 1) exchange<1, true>(entries, end, lanes << left);
        if (levels - left == 2) exchange<2, true>(entries, end, lanes << left);
        if (levels - left == 3) exchange<3, true>(entries, end, lanes << left);
        for (left -= 3; left >= 0; left -= 3) exchange<3, false>(entries, end, lanes << left);
      }
    });
  }

  void store(int64_t lane, int64_t count, int64_t* positions, int64_t stride) const {
    const double* entries = entries_.data() + lane;
    for (int64_t at = 0; at < count; ++at)
      positions[at * stride] = std::bit_cast<int64_t>(entries[at * lanes]) & 0xFFFF;
  }

 private:
  /// Several levels of comparisons, the last of which is between entries that lie `gap` apart. The first
  /// level of a merge `mirrors`: it compares a run with the reverse of the next.
  template <int levels, bool mirrors>
  static void exchange(double* entries, int64_t end, int64_t gap) {
    for (int64_t first = 0; first < end; first += gap << levels) {
      for (int64_t at = 0; at < std::min(gap, end - first); at += lanes) {
        double* low = entries + first + at;
        double* high = mirrors ? entries + first + gap - lanes - at : low;
#pragma GCC ivdep
        for (int64_t lane = 0; lane < lanes; ++lane)
          exchange_in_registers<levels, mirrors>(low + lane, high + lane, gap);
      }
    }
  }

  /// Takes 2^levels entries, of which the first half is found from `low` and the second from `high`.
  template <int levels, bool mirrors>
  [[gnu::always_inline]] static void exchange_in_registers(double* low, double* high, int64_t gap) {
    constexpr int count = 1 << levels;
    std::array<double, count> held;
#pragma GCC unroll 8
    for (int index = 0; index < count; ++index) held[index] = (index < count / 2 ? low : high)[index * gap];
#pragma GCC unroll 24
    for (int step = 0; step < levels * count; ++step) {
      const int index = step % count;
      const int other = index ^ (mirrors && step < count ? count - 1 : count >> (1 + (step / count)));
      if (other < index) continue;
      const double a = held[index];
      const double b = held[other];
      held[index] = a < b ? a : b;
      held[other] = a > b ? a : b;
    }
#pragma GCC unroll 8
    for (int index = 0; index < count; ++index) (index < count / 2 ? low : high)[index * gap] = held[index];
  }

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
