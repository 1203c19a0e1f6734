#include "mx/common/error_kind.h"
#include "mx/graph/graph.h"
#include "mx/graph/registry.h"
#include "mx/operator/window.h"
#include "vocabulary.h"

/// \file
/// NumPy's operators that join arrays, or cut one into parts.

namespace mx {
namespace {

Value at_least(const Value& x, int rank) {
  const Value padded = with_rank(x, std::min(rank, 2));
  return padded.rank() < rank ? with_unit_axis(padded, 2) : padded;
}

struct ManyArrays {
  int num_args = 1;

  void count_field(Fields& f) { f("num_args", num_args, "Number of inputs.").required().at_least(1); }
  void ports(Ports& p) const { p.variadic("data", num_args, "The arrays to join."); }

  /// The classic operators also work with sizes that are unknown, and find those that the others imply.
  void infer_as(const char* classic, const char* axis_name, int axis, Inference& io) const {
    Registry::get().at(classic).create({{"num_args", num_args}, {axis_name, axis}})->infer(io);
  }

  static Value joined(const Values& parts, int axis, FunctionRef<Value(const Value&)> prepare) {
    Values prepared = promoted(parts);
    for (Value& part : prepared) part = prepare(part);
    require(prepared[0].rank() > 0, "arrays without axes cannot be joined along one");
    return concat(prepared, normalize_axis(axis, prepared[0].rank()));
  }
};

struct AtLeast : ManyArrays {
  int rank = 1;

  void fields(Fields& f) { count_field(f); }
  void ports(Ports& p) const {
    p.variadic("arys", num_args, "Any arrays.");
    if (num_args > 1) p.numbered_outputs(num_args);
  }
  void infer_dtypes(Inference& io) const {
    for (int index = 0; index < num_args; ++index) io.set_output_dtype(index, io.dtype(index));
  }
  Values expand(const Call& c) const {
    Values results;
    for (const Value& input : c.in) results.push_back(at_least(input, rank));
    return results;
  }
};

struct Concatenate : ManyArrays {
  std::optional<int> axis = 0;

  // Bindings were generated from a list that has the attributes of `Concat`, and pass the real one by name.
  void fields(Fields& f) {
    count_field(f);
    f.ignored("dim", "int, optional, default='1'");
    f("axis", axis, "Axis to join along; the arrays are flattened first if it is None.").unlisted();
  }
  void ports(Ports& p) const {
    ManyArrays::ports(p);
    p.output("out");
  }
  void infer(Inference& io) const {
    if (axis) return infer_as("Concat", "dim", *axis, io);
    infer_by_expanding(io, [this](const Call& c) { return Values{expand(c)}; });
  }
  Value expand(const Call& c) const {
    require(find_attribute(c.attributes, "dim") == nullptr, "the axis to join along is called axis, not dim");
    return joined(c.in, axis.value_or(0), [&](const Value& x) { return axis ? x : flattened(x); });
  }
};

struct StackAlong : ManyArrays {
  int axis = 0;

  void fields(Fields& f) {
    f("axis", axis, "Place of the new axis in the result.");
    count_field(f);
  }
  void infer(Inference& io) const { infer_as("stack", "axis", axis, io); }
  Value expand(const Call& c) const {
    return joined(c.in, axis, [&](const Value& x) { return with_unit_axis(x, axis); });
  }
};

/// `vstack` and its kin, which first give each array enough axes.
struct StackOnSide : ManyArrays {
  enum class Side : uint8_t { vertical, horizontal, depth, columns };

  Side side = Side::vertical;

  /// MXNet describes these two as it does `concatenate`.
  bool is_like_concatenate() const { return side == Side::horizontal || side == Side::depth; }

  void fields(Fields& f) {
    count_field(f);
    if (is_like_concatenate()) f.ignored("dim", "int, optional, default='1'");
  }
  void ports(Ports& p) const {
    ManyArrays::ports(p);
    if (is_like_concatenate()) p.output("out");
  }

  Value expand(const Call& c) const {
    switch (side) {
      case Side::vertical: return joined(c.in, 0, [](const Value& x) { return at_least(x, 2); });
      case Side::depth: return joined(c.in, 2, [](const Value& x) { return at_least(x, 3); });
      case Side::horizontal:
        return joined(c.in, c.in[0].rank() > 1 ? 1 : 0, [](const Value& x) { return at_least(x, 1); });
      default:
        return joined(c.in, 1,
                      [](const Value& x) { return x.rank() < 2 ? with_unit_axis(at_least(x, 1), 1) : x; });
    }
  }
};

struct SplitArray {
  bool cuts_vectors = false;  ///< A vector is cut along its one axis, whichever is named.
  int least_rank = 1;
  Dims starts = {0};
  int axis = 1;
  bool squeeze_axis = false;
  int sections = 0;

  void fields(Fields& f) {
    f("indices", starts, "Where each part starts, as in a Python slice. It ends where the next starts.")
        .required();
    f("axis", axis, "Axis to cut along.");
    f("squeeze_axis", squeeze_axis, "Drop that axis from the parts, which must have one entry each.");
    f("sections", sections,
      "If not 0, the number of parts, which are as equal as can be; `indices` is ignored.")
        .at_least(0);
  }
  void validate() const { require(sections > 0 || !starts.empty(), "there must be indices or sections"); }
  void ports(Ports& p) const {
    p.input("data");
    const int64_t count = sections > 0 ? sections : std::ssize(starts);
    if (count > 1) p.numbered_outputs(count);
  }

  Values expand(const Call& c) const {
    const Value& x = c.in[0];
    require(x.rank() >= least_rank, value_error, "data has ", x.rank(), " axes, but needs ", least_rank,
            " or more");
    const int along = normalize_axis(cuts_vectors && x.rank() == 1 ? 0 : axis, x.rank());
    // One step for all parts has one step as its gradient.
    if (sections > 0 ||
        (starts[0] == 0 && std::ranges::is_sorted(starts) && starts.back() <= x.shape()[along])) {
      return call_all("_split_v2", {x},
                      {{"indices", sections > 0 ? Dims() : starts},
                       {"axis", along},
                       {"squeeze_axis", squeeze_axis},
                       {"sections", sections}});
    }
    Values parts;
    for (size_t part = 0; part < starts.size(); ++part) {
      const int64_t size = x.shape()[along];
      const int64_t end = part + 1 < starts.size() ? starts[part + 1] : size;
      const Value slice =
          Window(x.shape()).narrow(along, Range::of_slice(starts[part], end, 1, size)).take(x);
      parts.push_back(without_unit_axes(slice, squeeze_axis ? Dims{along} : Dims()));
    }
    return parts;
  }
};

void stack_on_side(const char* name, const char* doc, StackOnSide::Side side) {
  dialect(name, doc, StackOnSide{.side = side}).counted_by("num_args");
}

const Family family([] {
  for (const int rank : {1, 2, 3}) {
    dialect(text("_np_atleast_", rank, "d").c_str(),
            text("Each input, with axes of size one added until it has ", rank, ".").c_str(),
            AtLeast{.rank = rank})
        .counted_by("num_args");
  }
  dialect<Concatenate>("_npi_concatenate", "Joins arrays along `axis`, which is 0 by default.")
      .counted_by("num_args");
  dialect<StackAlong>("_npi_stack", "Joins arrays along a new axis.").counted_by("num_args");
  using enum StackOnSide::Side;
  stack_on_side("_npi_vstack", "Joins arrays along axis 0. Vectors count as rows.", vertical);
  stack_on_side("_npi_hstack", "Joins arrays along axis 1, or vectors end to end.", horizontal);
  stack_on_side("_npi_dstack", "Joins arrays along axis 2, which is added where it is missing.", depth);
  stack_on_side("_npi_column_stack", "Joins arrays along axis 1. Vectors count as columns.", columns);

  dialect<SplitArray>("_npi_split", "Cuts an array at given places along an axis.");
  dialect("_npi_dsplit", "Cuts an array at given places along an axis, which frontends make 2.",
          SplitArray{.least_rank = 3});
  dialect("_npi_hsplit", "Cuts an array at given places along an axis, or a vector along its only one.",
          SplitArray{.cuts_vectors = true});
});

}  // namespace
}  // namespace mx
