#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/vectorize.h"
#include "mx/operator/declare.h"
#include "mx/operator/gather.h"

namespace mx {
namespace {

// An integer that compares as `value` does, with NaN above all else.
template <class T, class Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>
Key key_of(T value) {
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
          const uint64_t key = key_of(values[lane]) ^ flip;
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
      heap_.push_back({key_of(line[at * stride]) ^ flip_, static_cast<Key>(at)});
    std::make_heap(heap_.begin(), heap_.end());
    for (int64_t first = count; first < size_; first += block) {
      if (stride == 1) {
        vectorized_for<T>([&first, line, size = size_, flip = flip_, worst = heap_[0].key] {
          for (; first + block <= size; first += block) {
            int better = 0;
            for (int64_t at = 0; at < block; ++at)
              better |= (key_of(line[first + at]) ^ flip) < worst ? 1 : 0;
            if (better != 0) return;
          }
        });
      }
      for (int64_t at = first; at < std::min(size_, first + block); ++at) {
        const Key key = key_of(line[at * stride]) ^ flip_;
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
      const Key first = key_of(line[0]);
      Key found = 0;
      for (int64_t at = 0; at < size; ++at) {
        const Key key = key_of(line[at * stride]);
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

/// The positions of the first `count` elements in sorted order along an axis. Ties keep their order.
struct Order {
  int axis = 0;
  int64_t count = 0;
  bool is_ascend = true;

  void fields(Fields& f) {
    f("axis", axis, "Axis to sort along.");
    f("count", count, "Number of positions to give.").at_least(0);
    f("is_ascend", is_ascend, "Smallest first.");
  }
  void ports(Ports& p) const {
    p.input("data");
    p.output("output").of_dtype(DType::int64);
  }
  void infer(Inference& io) const {
    const Shape& data = io.shape(0);
    require(count <= data[data.axis(axis)], "axis ", axis, " of data ", data, " has fewer than ", count,
            " entries");
    io.set_output(0, data.with(data.axis(axis), count));
  }

  template <class T, class Key>
  void sort_lines(const View& data, AxisSplit split, int64_t* positions) const {
    const ReadAs<T> values(data);
    const int64_t lines = split.outer * split.inner;
    const auto start_of = [&](int64_t line, int64_t size) {
      return (line / split.inner * size * split.inner) + (line % split.inner);
    };
    parallel_for(lines, 16 * split.size, [&](int64_t line, int64_t end) {
      if constexpr (std::is_same_v<T, float>) {
        if (split.size <= SortingNetwork::longest && count >= split.size / 32) {
          SortingNetwork network(split.size, is_ascend);
          for (constexpr int64_t lanes = SortingNetwork::lanes; line + lanes <= end; line += lanes) {
            std::array<const float*, lanes> starts;
            for (int64_t lane = 0; lane < lanes; ++lane)
              starts[lane] = &values[start_of(line + lane, split.size)];
            network.load(starts, split.inner);
            network.sort();
            for (int64_t lane = 0; lane < lanes; ++lane)
              network.store(lane, count, positions + start_of(line + lane, count), split.inner);
          }
        }
      }
      LineSorter<T, Key> sorter(split.size, is_ascend);
      for (; line < end; ++line)
        sorter.sort(&values[start_of(line, split.size)], split.inner, count,
                    positions + start_of(line, count));
    });
  }

  void run(const KernelCall& call) const {
    const View& data = call.in[0];
    if (call.out[0].elements() == 0) return;
    const AxisSplit split(data.shape, data.shape.axis(axis));
    auto* positions = call.output<int64_t>(0);
    if (!is_floating(data.dtype)) return sort_lines<int64_t, uint64_t>(data, split, positions);
    if (data.dtype == DType::float64 || !std::in_range<uint32_t>(split.size))
      return sort_lines<double, uint64_t>(data, split, positions);
    sort_lines<float, uint32_t>(data, split, positions);
  }
};

/// Sorting is taking the top k with k as large as can be.
struct Ranking {
  enum class Result : uint8_t { value, indices, mask, both };

  Result result = Result::indices;
  bool is_ascend = true;
  std::optional<int> axis = -1;
  int64_t k = 0;
  DType dtype = DType::float32;

  void axis_field(Fields& f) {
    f("axis", axis, "Axis to sort along; the array is flattened first if it is None.");
  }
  void direction_field(Fields& f) {
    f("is_ascend", is_ascend, "Smallest first. NaN counts as the largest value, and ties keep their order.");
  }
  void dtype_field(Fields& f) { f("dtype", dtype, "The dtype of indices."); }

  void ports(Ports& p) const {
    p.input("data");
    if (result == Result::indices) p.output("output").of_dtype(dtype);
    if (result != Result::value && result != Result::both) return;
    p.output("output0");
    p.output("output1").of_dtype(dtype).hidden(result == Result::value);
  }

  Shape sorted_shape(const Shape& data) const {
    return axis && !data.empty() ? data : Shape{data.elements()};
  }

  void infer(Inference& io) const {
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    Shape shape = sorted_shape(data);
    int64_t& size = shape[shape.axis(axis.value_or(0))];
    require(size == unknown_size || k <= size, "k is ", k, ", but data ", data, " has only ", size,
            " entries to choose from");
    const bool gives_indices = result == Result::indices || result == Result::both;
    require(!gives_indices || size - 1 <= largest_exact_integer(dtype), "dtype ", dtype,
            " cannot hold every index below ", size, "; use int64");
    if (k > 0) size = k;
    for (int output = 0; output < io.output_count(); ++output)
      io.set_output(output, result == Result::mask ? data : shape);
  }

  Values expand(const Call& c) const {
    const Value data = reshape(c.in[0], sorted_shape(c.in[0].shape()));
    const int along = data.shape().axis(axis.value_or(0));
    const int64_t count = k > 0 ? k : data.shape()[along];
    const Value order =
        call("_internal_order", {data}, {{"axis", along}, {"count", count}, {"is_ascend", is_ascend}});
    const Gather gather = Gather::elements(data.shape(), along, count);
    if (result == Result::indices) return {cast(order, dtype)};
    if (result == Result::mask)
      return {gather.add(full(c.graph, order.shape(), data.dtype(), 1), order, c.in[0].shape())};
    return {gather.take(data, order, order.shape()), cast(order, dtype)};
  }
};

struct Sort : Ranking {
  void fields(Fields& f) {
    axis_field(f);
    direction_field(f);
    if (result == Result::indices) dtype_field(f);
  }
};

struct TopK : Ranking {
  void fields(Fields& f) {
    axis_field(f);
    f("k", k, "Number of elements to choose; all if it is less than 1.");
    f.choice(
        "ret_typ", result, {"value", "indices", "mask", "both"},
        "Give the values, their indices, ones at their places among zeros, or the values and the indices.");
    direction_field(f);
    dtype_field(f);
  }
};

const Family family([] {
  declare<Order>("_internal_order", "The positions of the first elements in sorted order.")
      .zero_gradient()
      .yields(Yield::positions);
  declare("sort", "The elements in sorted order along an axis.", Sort{{.result = Ranking::Result::value}})
      .aliases({"_npi_sort"});
  declare<Sort>("argsort", "The indices that would sort the elements along an axis.")
      .aliases({"_npi_argsort"});
  declare("topk", "The k largest or smallest elements along an axis, in order.",
          TopK{{.is_ascend = false, .k = 1}})
      .aliases({"_npx_topk"});
});

}  // namespace
}  // namespace mx
