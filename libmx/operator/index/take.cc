#include "mx/operator/declare.h"
#include "mx/operator/gather.h"

namespace mx {
namespace {

struct Take {
  int axis = 0;
  IndexMode mode = IndexMode::clip;

  void fields(Fields& f) {
    f("axis", axis, "Axis to take from.");
    f.choice("mode", mode, {"clip", "wrap", "raise"},
             "An index outside [0, size) moves to the nearest end, wraps around, or is an error.");
  }
  void ports(Ports& p) const {
    p.input("a");
    p.input("indices", "Their axes take the place of `axis` in the result.").any_dtype();
  }

  void infer(Inference& io) const {
    const Shape& array = io.partial_input(0);
    const Shape& indices = io.partial_input(1);
    if (!array.has_rank() || !indices.has_rank()) return;
    const int along = array.axis(axis);
    io.set_output(0, join(join(array.part(0, along), indices), array.part(along + 1, array.rank())));
  }

  Gather plan(const Shape& array, const Shape& indices) const {
    return Gather::slices(array, array.axis(axis), indices.elements(), mode);
  }
  void run(const KernelCall& call) const {
    plan(call.in[0].shape, call.in[1].shape).take(call.in[0], call.in[1], call.out[0]);
  }
  Value gradient(const Grad& g) const {
    return plan(g.x.shape(), g.in[1].shape()).add(g.dy, g.in[1], g.x.shape());
  }
};

struct Embedding {
  bool is_always_sparse = false;
  bool sparse_grad = false;
  int64_t input_dim = 1;
  int64_t output_dim = 1;
  DType dtype = DType::float32;

  void fields(Fields& f) {
    f("input_dim", input_dim, "Number of rows in the table.").required().at_least(1);
    f("output_dim", output_dim, "Length of each row.").required().at_least(1);
    f("dtype", dtype, "The dtype of the table, where nothing else tells it.");
    f("sparse_grad", sparse_grad, "Make the gradient of the table row_sparse.");
    if (is_always_sparse) f.ignored("deterministic", "boolean").unlisted();  // it always is
  }
  void ports(Ports& p) const {
    p.input("data", "Row numbers. Those out of range give the first or the last row.").any_dtype();
    p.input("weight", "The table, of shape (input_dim, output_dim).").parameter();
  }

  void infer(Inference& io) const {
    io.expect_input(1, {input_dim, output_dim});
    if (io.partial_input(0).has_rank()) io.set_output(0, join(io.partial_input(0), {output_dim}));
    if (const Shape& output = io.partial_output(0); output.rank() > 0)
      io.expect_input(0, output.without(output.rank() - 1));
  }

  void infer_dtypes(Inference& io) const {
    if (io.dtype(1) == DType::unknown && io.output_dtype(0) == DType::unknown) io.expect_dtype(1, dtype);
    io.dtypes_by_ports();
  }

  Gather plan(const Shape& indices) const {
    return Gather::slices({input_dim, output_dim}, 0, indices.elements(), IndexMode::clip);
  }
  void run(const KernelCall& call) const { plan(call.in[0].shape).take(call.in[1], call.in[0], call.out[0]); }
  Values gradient(const Grad& g) const {
    const Gather rows = plan(g.x.shape());
    if (!sparse_grad && !is_always_sparse) return {{}, rows.add(g.dy, g.x, g.in[1].shape())};
    return {{},
            call("_internal_add_rows", {g.dy, g.x}, with(rows.attributes(), {{"shape", g.in[1].shape()}}))};
  }
};

/// Takes one element along an axis for each position on the others.
struct Picking {
  int along = -1;
  IndexMode mode = IndexMode::clip;

  Gather plan(const Shape& array) const { return Gather::elements(array, array.axis(along), 1, mode); }
  void run(const KernelCall& call) const { plan(call.in[0].shape).take(call.in[0], call.in[1], call.out[0]); }
  Value gradient(const Grad& g) const { return plan(g.x.shape()).add(g.dy, g.in[1], g.x.shape()); }
};

struct Pick : Picking {
  std::optional<int> axis = -1;
  bool keepdims = false;

  void fields(Fields& f) {
    f("axis", axis, "Axis to pick along.");
    f("keepdims", keepdims, "Keep that axis, with size one.");
    f.choice("mode", mode, {"clip", "wrap"},
             "An index outside [0, size) moves to the nearest end, or wraps around.");
  }
  void validate() {
    require(axis.has_value(), "axis must be a number, not None");
    along = axis.value_or(along);
  }
  void ports(Ports& p) const {
    p.input("data");
    p.input("index", "Shaped like data, with `axis` left out or of size one.").any_dtype();
  }

  void infer(Inference& io) const {
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    const Shape kept = data.with(data.axis(along), 1);
    const Shape dropped = data.without(data.axis(along));
    const Shape& result = keepdims || dropped.empty() ? kept : dropped;
    io.set_output(0, result);
    if (const Shape& index = io.partial_input(1); index.has_rank()) {
      io.expect_input(1, index.rank() == data.rank() ? kept : dropped);
    } else {
      io.expect_input(1, result);
    }
  }
};

struct BatchTake : Picking {
  void ports(Ports& p) const {
    p.input("a");
    p.input("indices", "One for each row. Those out of range give its first or last element.").any_dtype();
  }
  void infer_dtypes(Inference& io) const {
    if (io.dtype(1) == DType::unknown) io.expect_dtype(1, DType::int32);
    io.dtypes_by_ports();
  }
  void infer(Inference& io) const {
    const Shape& array = io.shape_of_at_least(0, 2);
    const Shape rows = array.without(array.rank() - 1);
    if (!io.partial_input(1).is_known()) io.expect_input(1, rows);
    require(io.shape(1).elements() == rows.elements(), "indices has shape ", io.shape(1), ", but a ", array,
            " needs ", rows);
    io.set_output(0, io.shape(1));
  }
};

/// Replaces the entries of input 0 that one input chooses with those of another.
struct Replacing {
  bool replaces_rows = false;  ///< Otherwise, one element in each row.
  int values_input = 1;
  int indices_input = 2;
  std::array<const char*, 3> input_names{};

  void ports(Ports& p) const {
    for (const char* name : input_names) p.input(name);
    p.inputs[indices_input].any_dtype();
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& array = replaces_rows ? io.shape(0) : io.shape(0, 2, "(row, column)");
    const int64_t count = replaces_rows ? io.shape(indices_input, 1, "(index,)")[0] : array[0];
    io.expect_input(indices_input, {count});
    io.expect_input(values_input, replaces_rows ? array.with(array.axis(0), count) : Shape{count});
  }

  Gather plan(const Shape& array, const Shape& indices) const {
    return replaces_rows ? Gather::slices(array, 0, indices[0]) : Gather::elements(array, 1, 1);
  }

  void run(const KernelCall& call) const {
    const View& indices = call.in[indices_input];
    plan(call.in[0].shape, indices.shape).put(call.in[0], call.in[values_input], indices, call.out[0]);
  }

  Values gradient(const Grad& g) const {
    const Value& indices = g.in[indices_input];
    Values gradients(g.in.size());
    std::tie(gradients[0], gradients[values_input]) =
        plan(g.x.shape(), indices.shape()).put_gradients(g.dy, indices, g.in[values_input].shape());
    return gradients;
  }
};

const Family family([] {
  declare<Take>("take", "The slices along an axis that indices choose.").yields(Yield::moved_values);
  declare<Embedding>("Embedding", "Looks up a row of a learned table for each element.")
      .aliases({"_npx_embedding", "_sparse_Embedding"});
  declare("_contrib_SparseEmbedding", "`Embedding`, always with a row_sparse gradient.",
          Embedding{.is_always_sparse = true});
  declare<Pick>("pick", "One element along an axis for each position on the other axes.")
      .aliases({"_npx_pick", "choose_element_0index"})
      .yields(Yield::moved_values);
  declare<BatchTake>("batch_take", "One element of each row.");
  declare("_contrib_index_copy",
          "`old_tensor`, with the rows that `index_vector` names taken from `new_tensor`.",
          Replacing{.replaces_rows = true,
                    .values_input = 2,
                    .indices_input = 1,
                    .input_names = {"old_tensor", "index_vector", "new_tensor"}})
      .in_place();
  declare("fill_element_0index", "The matrix `lhs`, with element `rhs[i]` of each row `i` set to `mhs[i]`.",
          Replacing{.input_names = {"lhs", "mhs", "rhs"}})
      .in_place();
});

}  // namespace
}  // namespace mx
