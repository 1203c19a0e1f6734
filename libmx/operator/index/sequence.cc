#include "checked_casts.h"
#include "mx/graph/scalar.h"
#include "mx/kernels/checked_copy.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"
#include "mx/operator/gather.h"

namespace mx {
namespace {

/// A batch of sequences of different lengths, padded to one number of steps.
struct Sequences {
  bool use_sequence_length = false;
  int axis = 0;
  std::optional<Scalar> value;  ///< Set in the operator that takes it.

  void fields(Fields& f) {
    f("use_sequence_length", use_sequence_length,
      "Take `sequence_length`. Otherwise every sequence has all steps.");
    if (value) f("value", *value, "What the padding becomes.").described_as("float");
    f("axis", axis, "The axis of the steps, 0 or 1. The other is the batch.").at_least(0).at_most(1);
  }

  void ports(Ports& p) const {
    p.input("data");
    p.input("sequence_length", "The length of each sequence.")
        .usually_same_dtype()
        .only_if(use_sequence_length);
  }

  void infer_lengths(Inference& io) const {
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    require(data.rank() >= 2, "data has shape ", data,
            ", but must have an axis of steps and one of sequences");
    if (use_sequence_length) io.expect_input(1, {data[1 - axis]});
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    infer_lengths(io);
  }

  /// The lengths, checked to lie between `shortest` and the number of steps.
  std::vector<int64_t> lengths(const KernelCall& call, int64_t shortest) const {
    const Shape& data = call.in[0].shape;
    std::vector<int64_t> result(data[1 - axis], data[axis]);
    if (use_sequence_length) {
      require_no_nan(call.in[1], "a length");
      copy(call.in[1], view_of(result.data(), call.in[1].shape));
    }
    for (const int64_t length : result) {
      require(length >= shortest && length <= data[axis], "a sequence has length ", length, ", but data ",
              data, " allows ", shortest, " to ", data[axis]);
    }
    return result;
  }

  /// Where one step of one sequence is, once the first two axes are merged.
  int64_t row(const Shape& data, int64_t step, int64_t sequence) const {
    return axis == 0 ? (step * data[1]) + sequence : (sequence * data[1]) + step;
  }

  static void take_rows(const KernelCall& call, const std::vector<int64_t>& rows) {
    const Shape& data = call.in[0].shape;
    Gather::slices({data.product(0, 2), data.product(2, data.rank())}, 0, std::ssize(rows))
        .take(call.in[0], view_of(rows.data(), {std::ssize(rows)}), call.out[0]);
  }

  /// These two broadcast to `data`, as int64.
  Value step_numbers(const Value& data) const {
    return along_axis(iota(data.graph(), data.shape()[axis]), axis, data.rank());
  }
  Value lengths_beside(const Value& data, const Value& lengths) const {
    return along_axis(as_indices(lengths), 1 - axis, data.rank());
  }
};

struct SequenceMask : Sequences {
  Value expand(const Call& c) const {
    const Value& data = c.in[0];
    if (!use_sequence_length) return data;
    return select(step_numbers(data) < lengths_beside(data, c.in[1]), data,
                  filled_like(data, {}, *value, "value"));
  }
};

struct SequenceLast : Sequences {
  void infer(Inference& io) const {
    infer_lengths(io);
    if (io.partial_input(0).has_rank()) io.set_output(0, io.partial_input(0).without(axis));
  }

  void run(const KernelCall& call) const {
    std::vector<int64_t> rows;
    for (const int64_t length : lengths(call, 1))
      rows.push_back(row(call.in[0].shape, length - 1, std::ssize(rows)));
    take_rows(call, rows);
  }

  Value gradient(const Grad& g) const {
    const Shape& data = g.x.shape();
    const Value ends = use_sequence_length ? g.in[1]
                                           : full(g.x.graph(), {data[1 - axis]}, DType::int64,
                                                  static_cast<double>(data[axis]));
    return masked(reshape(g.dy, data.with(axis, 1)), equal(step_numbers(g.x) + 1, lengths_beside(g.x, ends)));
  }
};

struct SequenceReverse : Sequences {
  void run(const KernelCall& call) const {
    const Shape& data = call.in[0].shape;
    const std::vector<int64_t> ends = lengths(call, 0);
    std::vector<int64_t> rows(data.product(0, 2));
    for (int64_t sequence = 0; sequence < std::ssize(ends); ++sequence) {
      for (int64_t step = 0; step < data[axis]; ++step)
        rows[row(data, step, sequence)] =
            row(data, step < ends[sequence] ? ends[sequence] - 1 - step : step, sequence);
    }
    take_rows(call, rows);
  }

  Value gradient(const Grad& g) const {
    Values inputs = g.in;
    inputs[0] = g.dy;
    return call("SequenceReverse", inputs, g.attributes);
  }
};

const Family family([] {
  declare("SequenceMask", "Sets the steps after the end of each sequence to one value.",
          SequenceMask{{.value = Scalar()}})
      .aliases({"_npx_sequence_mask"});
  declare<SequenceLast>("SequenceLast", "The last step of each sequence.");
  declare<SequenceReverse>("SequenceReverse", "Reverses each sequence, and leaves its padding in place.");
});

}  // namespace
}  // namespace mx
