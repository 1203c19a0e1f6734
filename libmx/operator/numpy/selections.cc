#include "index/true_positions.h"
#include "mx/common/range.h"
#include "mx/operator/gather.h"
#include "vocabulary.h"

/// \file
/// NumPy's operators that take, insert, delete or replace chosen entries.

namespace mx {
namespace {

struct TakeAlong {
  int axis = 0;
  IndexMode mode = IndexMode::clip;

  void fields(Fields& f) {
    f("axis", axis, "Axis to take from.");
    f.choice("mode", mode, {"clip", "wrap", "raise"},
             "An index outside [0, size) moves to the nearest end, or wraps around. With 'raise', a negative "
             "one counts from the end, and any other is an error.");
  }
  DType result_dtype(DTypes inputs) const { return inputs[0]; }

  Value expand(const Call& c) const {
    const Value x = with_rank(c.in[0], 1);
    if (mode != IndexMode::raise) return take(x, c.in[1], axis, mode == IndexMode::clip ? "clip" : "wrap");
    return take(x, within(c.in[1], x.shape()[x.shape().axis(axis)]), axis);
  }
};

/// Places along an axis, as attributes give them: one index, or else a slice.
struct Places {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  std::optional<int64_t> step;
  std::optional<int64_t> index;
  std::optional<int> axis;

  void fields(Fields& f) {
    f("start", start, "The start of a slice.");
    f("stop", stop, "The end of a slice.");
    f("step", step, "The step of a slice.");
    f("int_ind", index, "One index.");
    f("axis", axis, "Axis to work along; the array is flattened first if unset.");
  }
  DType result_dtype(DTypes inputs) const { return inputs[0]; }

  Value array_of(const Call& c) const { return axis ? c.in[0] : flattened(c.in[0]); }

  /// `spare` is 1 where the end itself is a place.
  Value of_attributes(Graph& graph, int64_t size, int64_t spare) const {
    if (index) {
      require(*index >= -size && *index < size + spare, "index ", *index,
              " is out of range for an axis of size ", size);
      return constant(graph, static_cast<double>(*index < 0 ? *index + size : *index), DType::int64);
    }
    const Range range = Range::of_slice(start, stop, step.value_or(1), size);
    return (iota(graph, range.count) * static_cast<double>(range.step)) + static_cast<double>(range.begin);
  }
};

struct Insert : Places {
  bool takes_places = false;
  std::optional<Scalar> number;

  void fields(Fields& f) {
    f("val", number, "A number to insert, in the place of `values`.");
    Places::fields(f);
  }
  // Frontends pass the inputs in order, whatever is left out.
  void ports(Ports& p) const {
    p.input("arr");
    p.input("values").only_if(!number || takes_places);
    if (takes_places) p.input("obj", "The places to insert before.").only_if(!number);
  }

  Value places_in(const Call& c, int64_t size) const {
    if (!takes_places) return of_attributes(c.graph, size, 1);
    const Value& given = c.in.back();
    require(given.rank() <= 1, "obj has shape ", given.shape(), ", but may have only one axis");
    require(given.dtype() != DType::boolean, "obj must hold indices, not a mask; convert it with nonzero");
    const Value indices = cast(given, DType::int64);
    return take(iota(c.graph, size + 1), indices + ((indices < 0) * static_cast<double>(size)), 0);
  }

  Value expand(const Call& c) const {
    const Value x = array_of(c);
    const int along = x.shape().axis(axis.value_or(0));
    const int64_t size = x.shape()[along];
    const Value places = places_in(c, size);
    Value values =
        with_rank(number ? constant(c.graph, *number, x.dtype()) : cast(c.in[1], x.dtype()), x.rank());
    // One place takes any number of entries. For an index without axes, they are counted on the first axis.
    if (places.rank() == 0) values = move_axes(values, {0}, {along});
    const int64_t count = places.shape().elements() == 1 ? values.shape()[along] : places.shape()[0];
    const Value entries = concat({broadcast_to(values, x.shape().with(along, count)), x}, along);
    // The order is stable, so a new entry comes before the old one of its place.
    return take(entries, argsort(concat({broadcast_to(places, {count}), iota(c.graph, size)}, 0)), along);
  }
};

struct Delete : Places {
  bool takes_places() const { return !step && !index; }

  void ports(Ports& p) const {
    p.input("arr");
    p.input("obj", "The places to delete, or a mask of them.").only_if(takes_places());
  }

  void infer(Inference& io) const {
    Shape shape = axis ? io.shape(0) : Shape{io.shape(0).elements()};
    int64_t& size = shape[shape.axis(axis.value_or(0))];
    if (takes_places()) {
      size = unknown_size;
    } else {
      size -= index ? std::min<int64_t>(size, 1) : Range::of_slice(start, stop, *step, size).count;
    }
    io.set_output(0, shape);
  }

  Value is_deleted(const Call& c, int64_t size) const {
    if (takes_places() && c.in[1].dtype() == DType::boolean) {
      require(c.in[1].shape() == Shape{size}, "a mask must have shape ", Shape{size}, ", not ",
              c.in[1].shape());
      return c.in[1];
    }
    const Value places = takes_places() ? within(c.in[1], size) : of_attributes(c.graph, size, 0);
    return Gather::slices({size}, 0, places.shape().elements())
        .put(full(c.graph, {size}, DType::boolean, 0), full(c.graph, places.shape(), DType::boolean, 1),
             places);
  }

  Value expand(const Call& c) const {
    const Value x = array_of(c);
    const int along = x.shape().axis(axis.value_or(0));
    return take(x, true_positions(call("_npi_logical_not", {is_deleted(c, x.shape()[along])})), along);
  }
};

/// A mask on some neighbouring axes of the data.
struct MaskAssignment {
  std::optional<int> start_axis;

  void axis_field(Fields& f) {
    f("start_axis", start_axis, "The first axis of data that the mask covers; 0 by default.")
        .described_as("int");
  }
  void infer(Inference& io) const { io.same_shape(1); }
  DType result_dtype(DTypes inputs) const { return inputs[0]; }

  /// The axes of the data before and after those of the mask.
  std::pair<Shape, Shape> around_mask(const Call& c) const {
    const Shape& data = c.in[0].shape();
    const int first = start_axis.value_or(0);
    const int rank = c.in[1].rank();
    require(first >= 0 && first <= data.rank() - rank && data.part(first, first + rank) == c.in[1].shape(),
            "mask has shape ", c.in[1].shape(), ", which data ", data, " does not have from axis ", first,
            " on");
    return {data.part(0, first), data.part(first + rank, data.rank())};
  }
};

struct AssignNumber : MaskAssignment {
  Scalar value;

  void fields(Fields& f) {
    f("value", value, "The value to assign.").described_as("float").required();
    axis_field(f);
  }
  Value expand(const Call& c) const {
    const Value mask = reshape(c.in[1], join(c.in[1].shape(), Dims(around_mask(c).second.size(), 1)));
    return select(mask, constant(c.graph, value, c.in[0].dtype()), c.in[0]);
  }
};

struct AssignValues : MaskAssignment {
  void fields(Fields& f) { axis_field(f); }

  Value expand(const Call& c) const {
    const auto [before, after] = around_mask(c);
    const Value places = true_positions(c.in[1]);
    const Shape chosen = join(join(before, places.shape()), after);
    Value values = cast(c.in[2], c.in[0].dtype());
    while (values.rank() > chosen.rank() && values.shape()[0] == 1) values = without_unit_axes(values, {0});
    const Shape whole = {before.elements(), c.in[1].shape().elements(), after.elements()};
    return Gather::slices(whole, 1, places.shape()[0]).put(c.in[0], broadcast_to(values, chosen), places);
  }
};

const Family family([] {
  dialect<TakeAlong>("_npi_take", "The slices along an axis that indices choose.").inputs({"a", "indices"});
  dialect<Insert>("_npi_insert_scalar", "Inserts entries before the one that `int_ind` names.");
  dialect<Insert>("_npi_insert_slice", "Inserts an entry before each one that a slice names.");
  dialect("_npi_insert_tensor", "Inserts an entry before each one that an array names.",
          Insert{.takes_places = true});
  dialect<Delete>("_npi_delete", "Leaves out the entries that an index, a slice or an array names.")
      .reads_values();
  dialect<AssignNumber>("_npi_boolean_mask_assign_scalar", "The data, with one value where the mask is true.")
      .inputs({"data", "mask"});
  dialect<AssignValues>("_npi_boolean_mask_assign_tensor",
                        "The data, with the values in order where the mask is true. They broadcast.")
      .inputs({"data", "mask", "value"})
      .reads_values();
});

}  // namespace
}  // namespace mx
