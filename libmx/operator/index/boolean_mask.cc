#include "mx/graph/graph.h"
#include "mx/kernels/tiling.h"
#include "reduce/reduced_axes.h"
#include "true_positions.h"

namespace mx {
namespace {

struct BooleanMask {
  int axis = 0;

  void fields(Fields& f) { f("axis", axis, "The axis to select along."); }
  void ports(Ports& p) const {
    p.input("data");
    p.input("index", "One flag for each entry of `axis`.").any_dtype();
  }

  void infer(Inference& io) const {
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    io.expect_input(1, {data[data.axis(axis)]});
    io.set_output(0, data.with(data.axis(axis), unknown_size));
  }

  Value expand(const Call& c) const {
    return call("take", {c.in[0], true_positions(c.in[1])}, {{"axis", axis}});
  }
};

struct TruePositions {
  int64_t count = 0;

  void fields(Fields& f) { f("count", count, "Number of elements that are not zero.").at_least(0); }
  void infer(Inference& io) const { io.set_output(0, {count}); }
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, DType::int64); }

  void run(const KernelCall& call) const {
    int64_t found = 0;
    auto* positions = call.output<int64_t>(0);
    PerTile<int64_t> room;
    for (int64_t first = 0, elements = call.in[0].elements(); first < elements; first += tile_capacity) {
      const int64_t size = std::min(tile_capacity, elements - first);
      const int64_t* flags = read_tile(call.in[0], first, size, room);
      // Each position is written, and kept only if its flag is set: a branch would be hard to predict.
      int64_t kept = 0;
      for (int64_t index = 0; index < size; ++index) {
        const bool is_set = flags[index] != 0;
        room[kept] = first + index;
        kept += is_set ? 1 : 0;
      }
      if (found + kept <= count) std::copy_n(room.begin(), kept, positions + found);
      found += kept;
    }
    require(found == count, found, " flags are set, not ", count);
  }
};

const Family family([] {
  declare<BooleanMask>("_contrib_boolean_mask",
                       "The entries whose flag is not zero. Their number is known only once it has run.")
      .aliases({"_npi_boolean_mask"})
      .reads_values();
  declare<TruePositions>("_internal_true_positions", "The offsets of the elements that are not zero.")
      .zero_gradient()
      .yields(Yield::positions);
});

}  // namespace

Value true_positions(const Value& flags) {
  const Value set = reshape(cast(stop_gradient(flags), DType::boolean), {flags.shape().elements()});
  const double count = flags.graph().read(reduce_into(Reduction::sum, set, {0}, DType::int64))[0];
  return call(TruePositions{static_cast<int64_t>(count)}, {set});
}

}  // namespace mx
