// Another library works on the arrays' own memory. Build it with `pkg-config --cflags eigen3`.

#include <Eigen/Core>

#include "mx/plugin.hpp"

namespace {

using namespace mx::plugin;

template <class T>
auto matrix(const View& view) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<Matrix>(view.as<T>(), view.shape[0], view.shape[1]);
}

struct NumPyLikeMatMul {
  void ports(Ports& p) const {
    p.input("lhs", "A matrix (m, k).");
    p.input("rhs", "A matrix (k, n).");
  }

  void infer(Inference& io) const {
    const Shape lhs = io.shape(0);
    const Shape rhs = io.shape(1);
    require(lhs.size() == 2 && rhs.size() == 2 && lhs[1] == rhs[0], "cannot multiply ", lhs, " by ", rhs,
            "; the shapes must be (m, k) and (k, n)");
    io.set_output(0, {lhs[0], rhs[1]});
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const auto lhs = matrix<T>(call.in[0]);
    const auto rhs = matrix<T>(call.in[1]);
    auto product = matrix<T>(call.out[0]);
    call.parallel_for(lhs.rows(), rhs.size(), [&](int64_t begin, int64_t end) {
      product.middleRows(begin, end - begin).noalias() = lhs.middleRows(begin, end - begin) * rhs;
    });
  }

  // A gradient may use the operator itself.
  Values gradient(const Grad& g) const {
    return {call("NumPyLikeMatMul", {g.dy, call("transpose", {g.in[1]})}),
            call("NumPyLikeMatMul", {call("transpose", {g.in[0]}), g.dy})};
  }
};

const Family family([] {
  declare<NumPyLikeMatMul>("NumPyLikeMatMul", "The product of two matrices.").heavy();
});

}  // namespace
