#include "update.h"

#include <numeric>

#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

constexpr int64_t tile_elements = 1024;

/// Gives one tile of an array in the compute dtype: in place if it has that dtype already.
class TileBuffer {
 public:
  void* open(const View& array, int64_t begin, DType compute) {
    return array.dtype == compute ? address(array, begin) : converted_.data();
  }
  void* load(const View& array, int64_t begin, int64_t count, DType compute) {
    void* tile = open(array, begin, compute);
    convert_elements(address(array, begin), array.dtype, tile, compute, count);
    return tile;
  }
  static void store(const void* tile, DType compute, const View& array, int64_t begin, int64_t count) {
    convert_elements(tile, compute, address(array, begin), array.dtype, count);
  }

 private:
  static void* address(const View& array, int64_t index) {
    return array.as<char>() + (index * size_of(array.dtype));
  }

  alignas(64) std::array<std::byte, tile_elements * sizeof(double)> converted_;
};

}  // namespace

void for_each_tile(const UpdateArrays& arrays, DType compute, FunctionRef<void(const UpdateTile&)> loop) {
  const int64_t elements = arrays.weight.elements();
  const size_t state_count = arrays.states.size();
  const auto cost = static_cast<int64_t>(tile_elements * (2 + state_count));
  parallel_each(ceil_div(elements, tile_elements), cost, [&](int64_t item) {
    const int64_t begin = item * tile_elements;
    const int64_t count = std::min(tile_elements, elements - begin);
    TileBuffer weight;
    TileBuffer gradient;
    std::array<TileBuffer, most_states> states;
    UpdateTile tile{weight.load(arrays.precise_weight(), begin, count, compute),
                    gradient.load(arrays.gradient, begin, count, compute),
                    weight.open(arrays.master ? *arrays.master : arrays.output, begin, compute),
                    {},
                    count};
    for (size_t state = 0; state < state_count; ++state)
      tile.states[state] = states[state].load(arrays.states[state], begin, count, compute);
    loop(tile);
    for (size_t state = 0; state < state_count; ++state)
      TileBuffer::store(tile.states[state], compute, arrays.states[state], begin, count);
    TileBuffer::store(tile.output, compute, arrays.output, begin, count);
  });
}

double sum_tiles(const View& array, FunctionRef<double(const double*, int64_t)> term) {
  const int64_t elements = array.elements();
  std::vector<double> terms(ceil_div(elements, tile_elements));
  parallel_each(std::ssize(terms), tile_elements, [&](int64_t item) {
    const int64_t begin = item * tile_elements;
    const int64_t count = std::min(tile_elements, elements - begin);
    TileBuffer buffer;
    terms[item] = term(static_cast<const double*>(buffer.load(array, begin, count, DType::float64)), count);
  });
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

double sum_of_squares(const View& array) {
  return sum_tiles(array, [](const double* tile, int64_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t index = 0; index < count; ++index) sum += tile[index] * tile[index];
    return sum;
  });
}

void CommonSettings::rate_field(Fields& f) { f("lr", lr, "Learning rate.").required(); }

Field& CommonSettings::decay_field(Fields& f) { return f("wd", wd, "Weight decay."); }

void CommonSettings::rescale_field(Fields& f) {
  f("rescale_grad", rescale_grad, "The gradient is first multiplied by this.");
}

void CommonSettings::clip_field(Fields& f, const char* name) {
  f(name, clip_gradient, "Largest magnitude of an element of the rescaled gradient; negative for no limit.");
}

void CommonSettings::gradient_fields(Fields& f) {
  decay_field(f);
  rescale_field(f);
  clip_field(f);
}

void CommonSettings::lazy_field(Fields& f) { f.ignored("lazy_update", "boolean, optional, default=1"); }

void WeightList::count_field(Fields& f, const char* name) {
  f(name, weight_count, "Number of weights.").at_least(1).at_most(1 << 16);
}

void WeightList::check_length(const char* name, size_t length) const {
  require(static_cast<int64_t>(length) == weight_count, name, " has ", length,
          " entries, but must have one for each of the ", weight_count, " weights");
}

void WeightList::ports(Ports& p) const {
  if (is_variadic)
    p.variadic("data", 0, "For each weight in turn, the arrays that the operator for one weight takes.");
  const auto add = [&](const std::string& name, const char* doc) -> InputPort& {
    InputPort& port = p.input(name, doc);
    return is_variadic ? port.unlisted() : port;
  };
  for (int weight = 0; weight < weight_count; ++weight) {
    const std::string suffix = is_variadic ? text("_", weight) : "";
    add("weight" + suffix, "Pass it as the output too, to update it in place.");
    add("grad" + suffix, "The gradient of the weight.");
    for (const char* state : states)
      add(state + suffix, "A state of the optimizer, updated in place.").mutated();
    if (has_master) add("weight32" + suffix, "The weight in float32, updated in place.").mutated();
    p.output(weight_count == 1 ? "output" : text("output", weight)).in_place_of(weight * inputs_per_weight());
  }
  for (const char* extra : extras) add(extra, "");
}

void WeightList::infer(Inference& io) const {
  for (int weight = 0; weight < weight_count; ++weight) {
    const int first = weight * inputs_per_weight();
    const int end = first + inputs_per_weight();
    Shape shape = Shape::unknown();
    for (int input = first; input < end; ++input) {
      require(shape.merge(io.partial_input(input)), io.input_name(input), " has shape ",
              io.partial_input(input), ", but ", io.input_name(first), " has shape ", shape);
    }
    io.set_output(weight, shape);
    for (int input = first; input < end; ++input) io.expect_input(input, io.partial_output(weight));
  }
  for (int input = first_extra(); input < io.input_count(); ++input) {
    const int length = has_extras_per_weight ? weight_count : 1;
    const Shape& given = io.partial_input(input);
    if (!given.is_known() || given.elements() != length) io.expect_input(input, {length});
  }
}

void WeightList::infer_dtypes(Inference& io) const {
  for (int weight = 0; weight < weight_count; ++weight) {
    const int first = weight * inputs_per_weight();
    io.expect_dtype(first + 1, io.dtype(first));
    io.expect_dtype(first, io.dtype(first + 1));
    require_floating(io, first);
    for (int input = first + 2; input < first + inputs_per_weight(); ++input)
      io.expect_dtype(input, has_master ? DType::float32 : io.dtype(first));
    io.set_output_dtype(weight, output_dtype == DType::unknown ? io.dtype(first) : output_dtype);
  }
}

UpdateArrays WeightList::arrays(const KernelCall& call, int weight) const {
  const auto own = call.in.subspan(weight * size_t(inputs_per_weight()), inputs_per_weight());
  UpdateArrays result{own[0], own[1], call.out[weight]};
  for (const View& state : own.subspan(2, states.size())) result.states.push_back(state);
  if (has_master) result.master = own.back();
  return result;
}

}  // namespace mx
