#pragma once

#include "constant_cache.h"
#include "idle_arenas.h"
#include "mx/common/lru_cache.h"
#include "mx/compiler/plan.h"

namespace mx {

/// One compiled segment: its plans for the inputs that it has met, and what their runs share.
class PlanCache {
 public:
  /// `blank` knows nothing yet of a symbol without host calls.
  PlanCache(TypeInference blank, std::vector<bool> is_weight, const Backend& backend,
            std::shared_ptr<IdleArenas> idle_arenas);

  /// What a call is on the autograd tape.
  const OperatorRef& op() const { return op_; }

  /// `outputs` is empty, or what the caller knows of them.
  std::shared_ptr<const Plan> plan_for(Types inputs, Types outputs, const PassOptions& pass);

  ConstantCache constants;
  const std::shared_ptr<IdleArenas> arenas;

 private:
  struct Resizable {
    std::shared_ptr<const CompiledGraph> compiled;
    bool is_numpy_shape;
  };

  std::shared_ptr<const Plan> make_plan(Types inputs, Types outputs, const PassOptions& pass);
  std::shared_ptr<const Plan> resized_plan(const TypeInference& types, Types inputs,
                                           const CompileOptions& options);
  std::vector<bool> choose_resizable(Types inputs);

  TypeInference blank_;
  OperatorRef op_;
  std::vector<bool> is_weight_;
  const Backend& backend_;
  LruCache<std::string, std::shared_ptr<const Plan>> plans_{32};

  CallMutex making_;                   // of the rest, and so that threads do not compile the same twice
  std::vector<Resizable> resizables_;  // the most recently used first
  std::vector<TensorType> first_inputs_;
  std::vector<bool> has_varied_;
};

/// Runs a segment on dense inputs, and follows this thread's autograd flags.
Arrays call_compiled(const std::shared_ptr<PlanCache>& segment, std::span<const NDArray> inputs,
                     Types input_types, Types output_types, Context context);

/// The operator that stands for all of `symbol`.
OperatorRef call_operator(const Symbol& symbol);

/// For a cache of what a symbol comes to with these types, in this thread's shape mode.
std::string key_of(Types inputs, Types outputs, std::string more);

}  // namespace mx
