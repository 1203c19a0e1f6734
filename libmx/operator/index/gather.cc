#include "mx/operator/gather.h"

#include <cstring>

#include "mx/common/parallel.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/prefetch.h"
#include "mx/kernels/sorting_order.h"
#include "mx/kernels/tiling.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

constexpr std::array mode_names = {"clip", "wrap", "raise"};

/// The indices of a Gather, all brought into range. Each chooses one run of adjacent elements.
class Positions {
 public:
  /// `may_borrow` spares a copy. Then `indices` must not change, and `to_runs` must not be called.
  Positions(const Gather& gather, const View& indices, bool may_borrow = false)
      : outer(gather.whole[0]),
        size(gather.whole[1]),
        count(gather.layout[1]),
        lanes(gather.layout[2]),
        run(lanes == 1 ? gather.whole[2] : 1),
        outer_stride_(gather.layout[0] == 1 ? 0 : count * lanes),
        entries_(indices.elements()),
        indices_(entries_.data()) {
    if (may_borrow && indices.dtype == DType::int64 &&
        are_in_range({indices.as<int64_t>(), static_cast<size_t>(indices.elements())})) {
      indices_ = indices.as<int64_t>();
      return;
    }
    require_no_nan(indices);
    copy(indices, entries_.view(indices.shape));
    const auto limit = static_cast<uint64_t>(size);
    for (int64_t& index : entries_) {
      if (static_cast<uint64_t>(index) < limit) continue;
      require(gather.mode != IndexMode::raise && size > 0, "index ", index,
              " is out of range for an axis of size ", size);
      index = gather.mode == IndexMode::clip ? std::clamp<int64_t>(index, 0, size - 1)
                                             : ((index % size) + size) % size;
    }
  }

  /// Calls `visit(run in the whole array, run among the chosen values)` for rows [begin, end) of the latter.
  /// If it reads long runs of `run_bytes` from `source`, they are prefetched.
  template <class Visitor>
  void for_chosen_rows(int64_t begin, int64_t end, Visitor visit, const char* source = nullptr,
                       int64_t run_bytes = 0) const {
    constexpr int64_t lead = 8;
    for (int64_t block = begin / count; block * count < end; ++block) {
      const int64_t* indices = indices_ + (block * outer_stride_);
      const int64_t stop = std::min(count, end - (block * count));
      const int64_t start = std::max<int64_t>(0, begin - (block * count));
      if (lanes == 1) {
        const int64_t whole = block * size;
        const int64_t chosen = block * count;
        int64_t entry = start;
        for (; run_bytes >= 32 && entry + lead < stop; ++entry) {
          prefetch(source, std::min<int64_t>(run_bytes, 1024), (whole + indices[entry + lead]) * run_bytes);
          visit(whole + indices[entry], chosen + entry);
        }
#pragma GCC unroll 4
        for (; entry < stop; ++entry) visit(whole + indices[entry], chosen + entry);
        continue;
      }
      for (int64_t entry = start; entry < stop; ++entry) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          visit((((block * size) + indices[(entry * lanes) + lane]) * lanes) + lane,
                (((block * count) + entry) * lanes) + lane);
        }
      }
    }
  }

  /// The same for all that land in rows [begin, end) of the whole array. Threads that own such rows
  /// never collide, and see equal indices in their order.
  template <class Visitor>
  void for_whole_rows(int64_t begin, int64_t end, const Visitor& visit) const {
    for_chosen_rows(begin / size * count, ceil_div(end, size) * count, [&](int64_t whole, int64_t chosen) {
      if (whole >= begin * lanes && whole < end * lanes) visit(whole, chosen);
    });
  }

  /// Shares the rows of the whole array out among threads, in few pieces since each reads the indices anew.
  void share_whole_rows(FunctionRef<void(int64_t, int64_t)> body) const {
    const int64_t rows = outer * size;
    const int64_t pieces = std::min<int64_t>(rows, available_threads());
    const int64_t cost = outer * (size + count) * lanes * run / pieces;
    parallel_for(pieces, cost,
                 [&](int64_t first, int64_t last) { body(rows * first / pieces, rows * last / pieces); });
  }

  /// The run that each index chooses. Indices that all blocks share count within one block.
  std::span<const int64_t> to_runs() {
    if (outer_stride_ != 0 || lanes > 1)
      for_chosen_rows(0, outer * count, [&](int64_t whole, int64_t chosen) { entries_[chosen] = whole; });
    return {entries_.begin(), entries_.end()};
  }

  int64_t outer;
  int64_t size;
  int64_t count;
  int64_t lanes;  ///< Indices side by side in a row.
  int64_t run;

 private:
  bool are_in_range(std::span<const int64_t> indices) const {
    int64_t signs = 0;
    for (const int64_t index : indices) signs |= index | (size - 1 - index);
    return signs >= 0;
  }

  int64_t outer_stride_;
  Scratch<int64_t> entries_;
  const int64_t* indices_;
};

void copy_run(const View& source, int64_t from, const View& target, int64_t to, size_t bytes) {
  // A constant size saves the call for the commonest short run.
  if (bytes == sizeof(float)) {
    std::memcpy(target.as<float>() + to, source.as<float>() + from, sizeof(float));
  } else {
    std::memcpy(target.as<char>() + (to * bytes), source.as<char>() + (from * bytes), bytes);
  }
}

// Sets `sum` to the sum of some of the runs in `values`, which are as long as it is.
template <class T>
void add_converted_runs(const View& values, std::span<const int64_t> runs, const View& sum) {
  const int64_t length = sum.elements();
  PerTile<T> room;
  PerTile<TotalOf<T>> totals;
  for (int64_t first = 0; first < length; first += tile_capacity) {
    const int64_t count = std::min(tile_capacity, length - first);
    std::fill_n(totals.begin(), count, 0);
    for (const int64_t run : runs) {
      const T* terms = read_tile(values, (run * length) + first, count, room);
      for (int64_t index = 0; index < count; ++index) totals[index] += terms[index];
    }
    for (int64_t index = 0; index < count; ++index) room[index] = narrowed(totals[index]);
    copy_results(view_of(room.data(), {count}), part_of(sum, first, count));
  }
}

void add_runs(const View& values, std::span<const int64_t> runs, const View& result, int64_t target,
              int64_t length) {
  if (runs.size() == 1) return copy_run(values, runs[0], result, target, length * size_of(result.dtype));
  if (result.dtype == DType::float32) {
    return add_rows(result.as<float>() + (target * length), length, std::ssize(runs), [&](const auto& add) {
      for (const int64_t run : runs) add(values.as<float>() + (run * length), 1);
    });
  }
  const View sum = part_of(result, target * length, length);
  if (is_floating(result.dtype)) return add_converted_runs<double>(values, runs, sum);
  add_converted_runs<int64_t>(values, runs, sum);
}

// The terms of each sum are brought together, so that it is made in full precision and rounded once.
void scatter_add(Positions positions, const View& values, const View& result) {
  fill(result, 0);
  if (values.elements() == 0) return;
  const std::span<const int64_t> targets = positions.to_runs();
  const std::vector<int64_t> order = sorting_order(targets);
  const int64_t count = std::ssize(order);
  const int64_t blocks = values.elements() / (count * positions.run);
  parallel_for(blocks * count, positions.run + 8, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin / count; block * count < end; ++block) {
      const View terms = part_of(values, block * count * positions.run, count * positions.run);
      const int64_t stop = std::min(count, end - (block * count));
      for (int64_t first = std::max<int64_t>(0, begin - (block * count)); first < stop; ++first) {
        // A sum belongs to the thread that has its first term.
        const int64_t target = targets[order[first]];
        if (first > 0 && targets[order[first - 1]] == target) continue;
        int64_t last = first + 1;
        while (last < count && targets[order[last]] == target) ++last;
        add_runs(terms, {&order[first], static_cast<size_t>(last - first)}, result,
                 (block * positions.size) + target, positions.run);
      }
    }
  });
}

}  // namespace

Attributes Gather::attributes() const {
  return {{"whole", whole}, {"layout", layout}, {"mode", mode_names[static_cast<int>(mode)]}};
}

Gather Gather::slices(const Shape& shape, int axis, int64_t count, IndexMode mode) {
  const AxisSplit split(shape, axis);
  return {{split.outer, split.size, split.inner}, {1, count, 1}, mode};
}

Gather Gather::elements(const Shape& shape, int axis, int64_t count, IndexMode mode) {
  const AxisSplit split(shape, axis);
  return {{split.outer, split.size, split.inner}, {split.outer, count, split.inner}, mode};
}

void Gather::take(const View& array, const View& indices, const View& values) const {
  if (values.elements() == 0) return;
  const Positions positions(*this, indices, true);
  const size_t bytes = positions.run * size_of(array.dtype);
  parallel_for(positions.outer * positions.count, whole[2], [&](int64_t begin, int64_t end) {
    // A constant size saves a call for each short run.
    const auto copy_runs = [&](auto size) {
      positions.for_chosen_rows(
          begin, end,
          [size, source = array.as<char>(), target = values.as<char>()](int64_t from, int64_t to) {
            std::memcpy(target + (to * size), source + (from * size), size);
          },
          array.as<char>(), size);
    };
    switch (bytes) {
      case 1: return copy_runs(std::integral_constant<size_t, 1>());
      case 2: return copy_runs(std::integral_constant<size_t, 2>());
      case 4: return copy_runs(std::integral_constant<size_t, 4>());
      case 8: return copy_runs(std::integral_constant<size_t, 8>());
      default: return copy_runs(bytes);
    }
  });
}

void Gather::put(const View& array, const View& values, const View& indices, const View& result) const {
  const Positions positions(*this, indices);
  if (array.data != result.data) copy(array, result);
  if (values.elements() == 0) return;
  const size_t bytes = positions.run * size_of(array.dtype);
  positions.share_whole_rows([&](int64_t begin, int64_t end) {
    positions.for_whole_rows(begin, end,
                             [&](int64_t to, int64_t from) { copy_run(values, from, result, to, bytes); });
  });
}

Value Gather::take(const Value& array, const Value& indices, const Shape& shape) const {
  return reshape(call("_internal_gather", {array, indices}, attributes()), shape);
}

Value Gather::add(const Value& values, const Value& indices, const Shape& shape) const {
  return call("_internal_scatter_add", {values, indices}, with(attributes(), {{"shape", shape}}));
}

Value Gather::put(const Value& array, const Value& values, const Value& indices) const {
  return call("_internal_put", {array, values, indices}, attributes());
}

std::pair<Value, Value> Gather::put_gradients(const Value& dy, const Value& indices,
                                              const Shape& shape) const {
  // A value that a later one overwrote has no effect. Putting serial numbers shows which stayed.
  const Gather by_index{layout.with(1, whole[1]), layout, mode};
  const Value serials = reshape(iota(dy.graph(), layout.elements()), layout);
  const Value slots = by_index.put(full(dy.graph(), by_index.whole, DType::int64, 0), serials, indices);
  const Value stayed = equal(by_index.take(slots, indices, layout), serials);
  return {put(dy, full(dy.graph(), chosen(), dy.dtype(), 0), indices),
          reshape(masked(take(dy, indices, chosen()), stayed), shape)};
}

Value iota(Graph& graph, int64_t count) {
  return call("_contrib_arange_like", {full(graph, {count}, DType::int64, 0)});
}

namespace {

struct GatherOperator : Gather {
  void fields(Fields& f) {
    f("whole", whole_sizes, "The larger array as (outer, size, inner).").required().at_least(0);
    f("layout", layout_sizes, "The indices as (1, count, 1) or (outer, count, inner).")
        .required()
        .at_least(0);
    f.choice("mode", mode, {"clip", "wrap", "raise"}, "What becomes of an index that is out of range.");
  }

  void validate() {
    whole = whole_sizes;
    layout = layout_sizes;
    require(
        whole.rank() == 3 && layout.rank() == 3 && (layout == chosen() || layout == Shape{1, layout[1], 1}),
        "indices of layout ", layout, " cannot choose from ", whole);
  }

  static void expect_size(const Inference& io, int input, const Shape& shape) {
    require(io.shape(input).elements() == shape.elements(), io.input_name(input), " has shape ",
            io.shape(input), ", but must have as many elements as ", shape);
  }

  // Exact in either shape mode, unlike a Shape.
  Dims whole_sizes;
  Dims layout_sizes;
};

struct TakeEntries : GatherOperator {
  void ports(Ports& p) const {
    p.input("data");
    p.input("indices").any_dtype();
  }
  void infer(Inference& io) const {
    expect_size(io, 0, whole);
    expect_size(io, 1, layout);
    io.set_output(0, chosen());
  }
  void run(const KernelCall& call) const { take(call.in[0], call.in[1], call.out[0]); }
  Value gradient(const Grad& g) const { return add(g.dy, g.in[1], g.x.shape()); }
};

struct AddEntries : GatherOperator {
  Dims shape;

  void fields(Fields& f) {
    GatherOperator::fields(f);
    f("shape", shape, "Shape of the result.").at_least(0);
  }
  void ports(Ports& p) const {
    p.input("values");
    p.input("indices").any_dtype();
  }

  void infer(Inference& io) const {
    require(Shape(shape).elements() == whole.elements(), "shape ", shape, " must have as many elements as ",
            whole);
    expect_size(io, 0, chosen());
    expect_size(io, 1, layout);
    io.set_output(0, shape);
  }

  void run(const KernelCall& call) const {
    if (call.out[0].elements() > 0) scatter_add({*this, call.in[1]}, call.in[0], call.out[0]);
  }

  Value gradient(const Grad& g) const { return take(g.dy, g.in[1], g.x.shape()); }
};

struct PutEntries : GatherOperator {
  void ports(Ports& p) const {
    p.input("data");
    p.input("values");
    p.input("indices").any_dtype();
  }
  void infer(Inference& io) const {
    io.same_shape(1);
    expect_size(io, 0, whole);
    expect_size(io, 1, chosen());
    expect_size(io, 2, layout);
  }
  void run(const KernelCall& call) const { put(call.in[0], call.in[1], call.in[2], call.out[0]); }
  Values gradient(const Grad& g) const {
    const auto [for_array, for_values] = put_gradients(g.dy, g.in[2], g.in[1].shape());
    return {for_array, for_values};
  }
};

const Family family([] {
  declare<TakeEntries>("_internal_gather", "Entries along one axis, chosen by indices.")
      .yields(Yield::moved_values);
  declare<AddEntries>("_internal_scatter_add", "Zeros, with values added at indices along one axis.");
  declare<AddEntries>("_internal_add_rows", "The same for the rows of a table; the result is row_sparse.");
  declare<PutEntries>("_internal_put", "The input, with values put at indices along one axis.").in_place();
});

}  // namespace
}  // namespace mx
