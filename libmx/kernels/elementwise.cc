#include "mx/kernels/elementwise.h"

#include "axis_walk.h"
#include "mx/common/parallel.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/kernels/strided.h"

namespace mx {
namespace {

// Small enough that the tiles of all operands stay in the first-level cache.
constexpr int64_t tile_elements = 512;

template <int64_t tiles = 1>
struct alignas(64) Tile {
  std::array<std::byte, (tiles * tile_elements * sizeof(double)) + 64> bytes;  // `spread` may overshoot
};

/// Fills a tile with `count` copies of each of `rows` elements. Whole cache lines need no loop for the rest.
template <class Word>
void spread(const Word* elements, int64_t step, int64_t rows, Word* tile, int64_t count) {
  vectorized([=] {
    constexpr int64_t line = 64 / sizeof(Word);
    for (int64_t row = 0; row < rows; ++row) {
      const Word element = elements[row * step];
      for (int64_t first = row * count; first < (row + 1) * count; first += line) {
#pragma GCC unroll 4
        for (int64_t at = 0; at < line; ++at) tile[first + at] = element;
      }
    }
  });
}

// Hands out successive runs of one input as contiguous elements of the compute dtype.
class TileReader {
 public:
  void open(const View& input, const Shape& output_shape, DType compute) {
    input_ = &input;
    compute_ = compute;
    if (input.elements() == 1) {
      // A scalar is spread over the tile once.
      convert_elements(input.data, input.dtype, converted_.bytes.data(), compute, 1);
      with_word(size_of(compute), [&]<class Word>(Word) {
        auto* words = reinterpret_cast<Word*>(converted_.bytes.data());
        std::fill_n(words + 1, std::min(tile_elements, output_shape.elements()) - 1, words[0]);
      });
      is_scalar_ = true;
    } else if (input.elements() != output_shape.elements()) {
      broadcast_ = Strided(input).broadcast_to(output_shape);
      merge_axes(broadcast_->shape, {&broadcast_->strides});
    }
  }

  const void* read(int64_t begin, int64_t count) {
    if (is_scalar_) return converted_.bytes.data();
    const void* elements =
        broadcast_ ? gather(begin, count) : input_->as<char>() + (begin * size_of(input_->dtype));
    if (input_->dtype == compute_) return elements;
    convert_elements(elements, input_->dtype, converted_.bytes.data(), compute_, count);
    return converted_.bytes.data();
  }

 private:
  const void* gather(int64_t begin, int64_t count) {
    const int last = broadcast_->shape.rank() - 1;
    const int64_t length = broadcast_->shape[last];
    const int64_t step = broadcast_->strides[last];
    int64_t column = begin % length;
    if (step == 0 && column >= tile_elements && column + count <= length && has_gathered_) {
      return gathered_.bytes.data();  // the last tile lay in this row too
    }
    AxisWalk rows(broadcast_->shape, broadcast_->strides, last, begin / length);
    if (step == 1 && column + count <= length) {
      return broadcast_->data + ((rows.offset() + column) * size_of(input_->dtype));
    }
    // A short row that repeats is gathered once, with enough to spare for a tile that starts anywhere in it.
    const bool repeats =
        step == 1 && length <= tile_elements && rows.step() == 0 && column + count <= rows.left() * length;
    if (repeats) return repeated_row(rows.offset(), length) + (column * size_of(input_->dtype));
    repeated_offset_ = -1;
    with_word(size_of(input_->dtype), [&]<class Word>(Word) {
      auto* tile = reinterpret_cast<Word*>(gathered_.bytes.data());
      for (int64_t done = 0; done < count; column = 0) {
        const int64_t run = std::min(length - column, count - done);
        const int64_t runs = run < length ? 1 : std::min(rows.left(), (count - done) / length);
        const Word* first = input_->as<Word>() + rows.offset() + (column * step);
        if (step == 0) {
          spread(first, rows.step(), runs, tile + done, run);
        } else {
          copy_rows<Word>({first, rows.step(), step}, {tile + done, run, 1}, runs, run);
        }
        rows.advance(runs);
        done += runs * run;
      }
    });
    has_gathered_ = true;
    return gathered_.bytes.data();
  }

  const std::byte* repeated_row(int64_t offset, int64_t length) {
    if (std::exchange(repeated_offset_, offset) != offset) {
      with_word(size_of(input_->dtype), [&]<class Word>(Word) {
        copy_rows<Word>({input_->as<Word>() + offset, 0, 1},
                        {reinterpret_cast<Word*>(gathered_.bytes.data()), length, 1},
                        ceil_div(tile_elements, length) + 1, length);
      });
    }
    return gathered_.bytes.data();
  }

  Tile<3> gathered_;
  Tile<> converted_;
  const View* input_ = nullptr;
  std::optional<Strided> broadcast_;
  DType compute_ = DType::unknown;
  bool is_scalar_ = false;
  bool has_gathered_ = false;
  int64_t repeated_offset_ = -1;
};

void map_by_tiles(ElementLoops::Loop loop, DType compute, std::span<const View> inputs, const View& output,
                  int64_t begin, int64_t end, bool is_trial = false) {
  std::array<TileReader, most_elementwise_inputs> readers;
  for (size_t input = 0; input < inputs.size(); ++input)
    readers[input].open(inputs[input], output.shape, compute);
  std::array<const void*, most_elementwise_inputs> tiles{};
  Tile<> result;
  Tile<> unused;
  for (; begin < end; begin += tile_elements) {
    const int64_t count = std::min(tile_elements, end - begin);
    for (size_t input = 0; input < inputs.size(); ++input) tiles[input] = readers[input].read(begin, count);
    void* target = output.as<char>() + (begin * size_of(output.dtype));
    if (is_trial) target = unused.bytes.data();
    if (output.dtype == compute) {
      loop(tiles.data(), target, count);
    } else {
      loop(tiles.data(), result.bytes.data(), count);
      // Integer arithmetic wraps, but a function such as exp has no such meaning.
      if (is_floating(compute) && !is_floating(output.dtype)) {
        copy_results({result.bytes.data(), {count}, compute}, {target, {count}, output.dtype});
      } else {
        convert_elements(result.bytes.data(), compute, target, output.dtype, count);
      }
    }
  }
}

/// Whether each input is an array of an integer `dtype`, or one number in its range.
bool all_fit(std::span<const View> inputs, DType dtype) {
  return std::ranges::all_of(inputs, [dtype](const View& input) {
    if (input.dtype == dtype || input.elements() != 1) return input.dtype == dtype;
    double number = 0;
    convert_elements(input.data, input.dtype, &number, DType::float64, 1);
    return is_in_range(dtype, number);
  });
}

}  // namespace

void map_elements(const ElementLoops& loops, std::span<const View> inputs, const View& output,
                  DType precision) {
  DType compute = compute_dtype(precision);
  if (compute == DType::int64 && loops.int64 == nullptr) compute = DType::float64;
  ElementLoops::Loop loop = loops.float32;
  if (compute == DType::float64) loop = loops.float64;
  if (compute == DType::int64) loop = loops.int64;
  for (const auto& [dtype, narrow] : {std::pair{DType::int32, loops.int32}, {DType::uint8, loops.uint8}}) {
    if (narrow == nullptr || compute != DType::int64 || output.dtype != dtype || !all_fit(inputs, dtype))
      continue;
    compute = dtype;
    loop = narrow;
  }

  const int64_t count = output.elements();
  const bool is_plain = output.dtype == compute && std::ranges::all_of(inputs, [&](const View& input) {
                          return input.dtype == compute && input.elements() == count;
                        });
  // A result that does not fit must not leave an input half changed.
  if (is_floating(compute) && !is_floating(output.dtype) &&
      std::ranges::count(inputs, output.data, &View::data) > 0)
    map_by_tiles(loop, compute, inputs, output, 0, count, true);
  // Threads get whole tiles, so that an element's rounding does not depend on their number.
  const auto cost = tile_elements * static_cast<int64_t>(inputs.size());
  parallel_for(ceil_div(count, tile_elements), cost, [&](int64_t first_tile, int64_t end_tile) {
    const int64_t begin = first_tile * tile_elements;
    const int64_t end = std::min(count, end_tile * tile_elements);
    if (!is_plain) return map_by_tiles(loop, compute, inputs, output, begin, end);
    const size_t offset = begin * size_of(compute);
    std::array<const void*, most_elementwise_inputs> starts{};
    for (size_t input = 0; input < inputs.size(); ++input) starts[input] = inputs[input].as<char>() + offset;
    loop(starts.data(), output.as<char>() + offset, end - begin);
  });
}

}  // namespace mx
