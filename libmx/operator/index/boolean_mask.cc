#include "mx/operator/declare.h"
#include "mx/operator/graph.h"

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
    const int64_t count = std::ranges::count_if(c.graph.read(c.in[1]), [](double flag) { return flag != 0; });
    const Value flags = cast(cast(c.in[1], DType::boolean), DType::int64);
    if (count == 0) return slice_axis(c.in[0], c.in[0].shape().axis(axis), 0, 0);
    // The sort is stable, so the chosen positions come first and in order.
    const Value positions = call("argsort", {1 - flags}, {{"dtype", DType::int64}});
    return call("take", {c.in[0], slice_axis(positions, 0, 0, count)}, {{"axis", axis}});
  }
};

const Family family([] {
  declare<BooleanMask>("_contrib_boolean_mask",
                       "The entries whose flag is not zero. Their number is known only once it has run.")
      .aliases({"_npi_boolean_mask"})
      .reads_values();
});

}  // namespace
}  // namespace mx
