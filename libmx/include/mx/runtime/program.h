#pragma once

#include "mx/common/lru_cache.h"
#include "mx/compiler/plan.h"
#include "mx/ndarray/ndarray.h"

namespace mx {

class IdleArenas;
class PlanCache;
class Watcher;
struct Segment;

/// A symbol that is ready to run on inputs of any shapes, from many threads at once.
///
/// It is a list of segments. Most are compiled kernels. Between them stand the operators that no plan can
/// hold: those that read values or call the host, branches and loops, and those that meet sparse arrays.
class Program {
 public:
  /// The nodes of `symbol` must not change from now on. `is_weight` has a flag for each variable, in the
  /// order of InputKind::all. If it is empty, the weights are what operators read only as parameters.
  explicit Program(const Symbol& symbol, std::vector<bool> is_weight = {},
                   const Backend& backend = cpu_backend());
  /// A segment or a body within `outer`, whose back end and idle arenas it shares.
  Program(const Symbol& symbol, std::vector<bool> is_weight, const Program& outer);

  const Symbol& symbol() const { return blank_.symbol(); }
  const Topology& topology() const { return blank_.topology(); }
  size_t input_count() const { return is_weight_.size(); }
  const std::vector<bool>& is_weight() const { return is_weight_; }
  IdleArenas& idle_arenas() const { return *arenas_; }

  /// Follows this thread's autograd flags. The results have storage of their own.
  Arrays call(std::span<const NDArray> inputs) const;
  /// As a part of another program, which tells where the results go and what it knows of their types.
  Arrays call(std::span<const NDArray> inputs, Context context, Types outputs = {}) const;
  /// Runs the operators one by one, as host calls, and lets `watcher` see each.
  Arrays call_watched(std::span<const NDArray> inputs, Context context, const Watcher& watcher) const;

  /// If one compiled segment is all that it takes for such inputs, that segment; otherwise null.
  std::shared_ptr<PlanCache> sole_segment(Types inputs, bool has_gradients) const;

  /// The types of all values, as far as they do not depend on the data.
  TypeInference infer(Types inputs, Types outputs = {}) const;
  /// The same with nothing known yet.
  TypeInference start_inference() const { return blank_.starting_from({}); }
  /// Whether one quick pass shows that such inputs fit together. It is never tried on host calls.
  bool accepts(Types inputs) const;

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

  Program(const Symbol& symbol, std::vector<bool> is_weight, const Backend& backend,
          std::shared_ptr<IdleArenas> arenas);
  std::shared_ptr<const Route> route_for(Types inputs, Types outputs, bool has_gradients,
                                         bool is_watched = false) const;
  Arrays run(const Route& route, std::span<const NDArray> inputs, Context context,
             const Watcher* watcher) const;
  Arrays run_as_one_call(const Route& route, std::span<const NDArray> inputs, Context context,
                         const Watcher* watcher) const;

  TypeInference blank_;
  OperatorRef op_;  // what a call is on the autograd tape
  std::vector<bool> is_weight_;
  std::vector<size_t> inferred_inputs_;  // their values are a part of their types
  const Backend& backend_;
  std::shared_ptr<IdleArenas> arenas_;
  std::shared_ptr<PlanCache> whole_;  // null if there are host calls
  bool has_sparse_gradient_;
  bool has_loss_head_;
  mutable LruCache<std::string, Segments> splits_{4};
  mutable LruCache<std::string, std::shared_ptr<const Route>> routes_{32};
};

/// Where the results of a call go if nobody says.
Context context_for_call(std::span<const NDArray> inputs);

std::vector<TensorType> types_of(std::span<const NDArray> arrays);

}  // namespace mx
