#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

/// Cuts an array into consecutive parts, whose lengths the outputs' shapes tell.
struct Splitting {
  int axis = 1;
  bool squeeze_axis = false;

  void axis_fields(Fields& f) {
    f("axis", axis, "Axis to cut along.");
    f("squeeze_axis", squeeze_axis, "Drop that axis from the parts, which must have one entry each.");
  }

  /// The size that all parts add up to, once the sizes on the other axes have been unified.
  int64_t infer_other_axes(Inference& io) const {
    for (int output = 0; output < io.output_count(); ++output) {
      const Shape& part = io.partial_output(output);
      if (!part.has_rank()) continue;
      io.expect_input(0, squeeze_axis
                             ? part.with_inserted(normalize_axis(axis, part.rank() + 1), io.output_count())
                             : part.with(part.axis(axis), unknown_size));
    }
    const Shape& input = io.partial_input(0);
    return input.has_rank() ? input[input.axis(axis)] : unknown_size;
  }

  void set_part(Inference& io, int output, int64_t length) const {
    const Shape& input = io.partial_input(0);
    if (!input.has_rank()) return;
    require(!squeeze_axis || length == 1 || length == unknown_size,
            "squeeze_axis needs parts of length 1, but axis ", axis, " of data ", input,
            " gives one of length ", length);
    io.set_output(output,
                  squeeze_axis ? input.without(input.axis(axis)) : input.with(input.axis(axis), length));
  }

  Shape unsqueezed(const Shape& part, int cut) const {
    return squeeze_axis ? part.with_inserted(cut, 1) : part;
  }

  void run(const KernelCall& call) const {
    const int cut = call.in[0].shape.axis(axis);
    int64_t offset = 0;
    for (const View& output : call.out) {
      const View part = output.reshaped(unsqueezed(output.shape, cut));
      copy_strided(Strided(call.in[0]).sliced(cut, offset, part.shape[cut]), part);
      offset += part.shape[cut];
    }
  }

  Value gradient(const Grad& g) const {
    const int cut = g.x.shape().axis(axis);
    Values parts;
    for (int output = 0; output < std::ssize(g.out); ++output)
      parts.push_back(reshape(g.out_grad_or_zeros(output), unsqueezed(g.out[output].shape(), cut)));
    return concat(parts, cut);
  }

  bool move_channels_last(const Shape& data) {
    axis = axis_when_channels_last(axis, data.rank());
    return !squeeze_axis;
  }
};

struct SliceChannel : Splitting {
  int num_outputs = 1;

  void fields(Fields& f) {
    f("num_outputs", num_outputs, "Number of parts.").required().at_least(1);
    axis_fields(f);
  }
  void ports(Ports& p) const {
    p.input("data");
    p.numbered_outputs(num_outputs);
  }

  void infer(Inference& io) const {
    for (int output = 0; output < num_outputs && !squeeze_axis; ++output) {
      const Shape& part = io.partial_output(output);
      if (!part.has_rank() || part[part.axis(axis)] == unknown_size) continue;
      io.expect_input(0, part.with(part.axis(axis), checked_product(part[part.axis(axis)], num_outputs)));
    }
    const int64_t size = infer_other_axes(io);
    require(size == unknown_size || size % num_outputs == 0, "cannot split axis ", axis, " of data ",
            io.partial_input(0), " into ", num_outputs, " equal parts");
    for (int output = 0; output < num_outputs; ++output)
      set_part(io, output, size == unknown_size ? size : size / num_outputs);
  }
};

struct SplitAt : Splitting {
  Dims starts = {0};
  int sections = 0;

  void fields(Fields& f) {
    f("indices", starts, "Where each part starts: 0, then the cuts in rising order.").required().at_least(0);
    axis_fields(f);
    f("sections", sections,
      "If not 0, the number of parts, which are as equal as can be; `indices` is ignored.")
        .at_least(0);
  }
  void validate() const {
    require(sections > 0 || (!starts.empty() && starts[0] == 0 && std::ranges::is_sorted(starts)), "indices ",
            starts, " must start with 0 and must not fall");
  }
  void ports(Ports& p) const {
    p.input("data");
    const int64_t count = sections > 0 ? sections : std::ssize(starts);
    if (count > 1) p.numbered_outputs(count);
  }

  int64_t start(int part, int64_t size) const {
    if (sections > 0) return (part * (size / sections)) + std::min<int64_t>(part, size % sections);
    return part < std::ssize(starts) ? starts[part] : size;
  }

  void infer(Inference& io) const {
    const int64_t size = infer_other_axes(io);
    require(size == unknown_size || sections > 0 || starts.back() <= size, "indices ", starts,
            " do not fit axis ", axis, " of data ", io.partial_input(0));
    for (int part = 0; part < io.output_count(); ++part)
      set_part(io, part, size == unknown_size ? size : start(part + 1, size) - start(part, size));
  }
};

const Family family([] {
  declare<SliceChannel>("SliceChannel", "Cuts an array into equal parts along an axis.")
      .aliases({"split"})
      .yields(Yield::moved_values);
  declare<SplitAt>("_split_v2", "Cuts an array at given places along an axis.").yields(Yield::moved_values);
});

}  // namespace
}  // namespace mx
