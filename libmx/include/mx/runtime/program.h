#pragma once

#include "mx/common/lru_cache.h"
#include "mx/compiler/plan.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

class PlanCache;
struct Segment;

/// A symbol that is ready to run on inputs of any shapes, from many threads at once.
///
/// It is a list of segments. Most are compiled kernels. Between them stand the operators that no plan can
/// hold: those that read values or call the host, branches and loops, and those that meet sparse arrays.
class Program {
 public:
  using Types = std::span<const TensorType>;

  /// The nodes of `symbol` must not change from now on. `is_weight` has a flag for each variable, in the
  /// order of InputKind::all. If it is empty, the weights are what operators read only as parameters.
  explicit Program(const Symbol& symbol, std::vector<bool> is_weight = {},
                   const Backend& backend = cpu_backend());

  const Symbol& symbol() const { return blank_.symbol(); }
  const Topology& topology() const { return blank_.topology(); }
  size_t input_count() const { return is_weight_.size(); }

  /// Follows this thread's autograd flags. The results have storage of their own.
  Arrays call(std::span<const NDArray> inputs) const;

  /// If one compiled segment is all that it takes for such inputs, that segment; otherwise null.
  std::shared_ptr<PlanCache> sole_segment(Types inputs, bool has_gradients) const;

  /// The types of all values, as far as they do not depend on the data.
  TypeInference infer(Types inputs) const;
  /// Whether such inputs surely fit together. It is quick, and may say no where `infer` would succeed.
  bool accepts(Types inputs) const;

  /// The same program, with the outputs of every operator after its own. No gradient flows into those.
  std::shared_ptr<const Program> with_internals() const;

  /// The segments and their plans, for people.
  std::string describe(Types inputs, const PassOptions& pass) const;

 private:
  using Segments = std::shared_ptr<const std::vector<Segment>>;

  /// What inputs of one kind come to.
  struct Route {
    Segments segments;
    /// For each segment. Its own inference may lack what only the rest of the symbol tells.
    std::vector<std::vector<TensorType>> output_types;
  };

  std::shared_ptr<const Route> route_for(Types inputs, bool has_gradients) const;
  Arrays run(const Route& route, std::span<const NDArray> inputs) const;

  TypeInference blank_;
  OperatorRef op_;  // what a call is on the autograd tape
  std::vector<bool> is_weight_;
  const Backend& backend_;
  std::shared_ptr<PlanCache> whole_;  // null if there are host calls
  bool has_sparse_gradient_ = false;
  mutable LruCache<std::vector<bool>, Segments> splits_{4};  // by which nodes are host calls
  mutable LruCache<std::string, std::shared_ptr<const Route>> routes_{32};
};

std::vector<TensorType> types_of(std::span<const NDArray> arrays);

}  // namespace mx
