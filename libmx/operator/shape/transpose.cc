#include "mx/kernels/strided.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Transpose {
  Dims axes;

  void fields(Fields& f) {
    f("axes", axes, "The input axis for each output axis. By default they are reversed.");
  }

  Dims order(int rank) const {
    Dims result;
    for (int axis = rank - 1; axes.empty() && axis >= 0; --axis) result.push_back(axis);
    for (const int64_t axis : axes) {
      require(std::ranges::count(result, normalize_axis(axis, rank)) == 0, "axes ", axes,
              " names an axis twice");
      result.push_back(normalize_axis(axis, rank));
    }
    require(std::ssize(result) == rank, "axes ", axes, " must name each of the ", rank, " axes of data");
    return result;
  }

  void infer(Inference& io) const {
    if (const Shape& input = io.partial_input(0); input.has_rank())
      io.set_output(0, input.permuted(order(input.rank())));
    if (const Shape& output = io.partial_output(0); output.has_rank()) {
      io.expect_input(0, output.permuted(inverse_order(order(output.rank()))));
    }
  }

  void run(const KernelCall& call) const {
    copy_strided(Strided(call.in[0]).permuted(order(call.in[0].shape.rank())), call.out[0]);
  }

  Value gradient(const Grad& g) const { return transpose(g.dy, inverse_order(order(g.x.rank()))); }
};

void declare_transposes() { declare<Transpose>("transpose", "Permutes the axes."); }

const Family family(declare_transposes);

}  // namespace
}  // namespace mx
