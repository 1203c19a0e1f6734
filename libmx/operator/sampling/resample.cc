#include "resample.h"

#include <numeric>

#include "mx/common/parallel.h"
#include "mx/kernels/add_rows.h"
#include "mx/kernels/vectorize.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

double position_in_source(Resampling method, int64_t target, int64_t sources, int64_t targets) {
  if (targets == 1) return 0;
  if (method == Resampling::linear_corners)
    return static_cast<double>(target) * (sources - 1) / (targets - 1);
  return std::clamp<double>(((target + 0.5) * sources / targets) - 0.5, 0, sources - 1);
}

std::vector<Tap> list_taps(Resampling method, int64_t sources, int64_t targets) {
  std::vector<Tap> taps;
  for (int64_t target = 0; target < targets && sources > 0; ++target) {
    const int64_t first = checked_product(target, sources) / targets;
    if (method == Resampling::nearest) {
      taps.push_back({target, first, 1});
    } else if (method == Resampling::average) {
      const int64_t end = ceil_div(checked_product(target + 1, sources), targets);
      for (int64_t source = first; source < end; ++source)
        taps.push_back({target, source, 1.0 / (end - first)});
    } else {
      const double position = position_in_source(method, target, sources, targets);
      const auto low = static_cast<int64_t>(position);
      taps.push_back({target, low, 1 - (position - low)});
      if (position > low && low + 1 < sources) taps.push_back({target, low + 1, position - low});
    }
  }
  return taps;
}

/// The matrix by rows, for one dtype.
template <class T>
struct SparseRows {
  SparseRows(const std::vector<Tap>& taps, int64_t targets)
      : starts(targets + 1), sources(taps.size()), weights(taps.size()) {
    for (const Tap& tap : taps) ++starts[tap.target + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int64_t> next = starts;
    for (const Tap& tap : taps) {
      sources[next[tap.target]] = tap.source;
      weights[next[tap.target]++] = tap.weight;
    }
  }

  T entry(int64_t target, const T* line) const {
    double sum = 0;
    for (int64_t tap = starts[target]; tap < starts[target + 1]; ++tap)
      sum += weights[tap] * line[sources[tap]];
    return static_cast<T>(sum);
  }

  /// The same where each entry of the axis is a vector of `length` elements.
  void entries(int64_t target, const T* lines, int64_t length, T* sums) const {
    if (const int64_t tap = starts[target]; starts[target + 1] == tap + 1 && weights[tap] == 1) {
      std::copy_n(lines + (sources[tap] * length), length, sums);
      return;
    }
    add_rows(sums, length, starts[target + 1] - starts[target], [&](const auto& add) {
      for (int64_t tap = starts[target]; tap < starts[target + 1]; ++tap)
        add(lines + (sources[tap] * length), weights[tap]);
    });
  }

  std::vector<int64_t> starts;
  std::vector<int64_t> sources;
  std::vector<double> weights;
};

struct ResampleAxis {
  int axis = 0;
  int64_t size = 0;
  Resampling method = Resampling::nearest;
  bool is_adjoint = false;
  Dims targets;
  Dims sources;
  std::vector<double> weights;

  void fields(Fields& f) {
    f("axis", axis, "Axis to resize.");
    f("size", size, "Its new size.").at_least(0);
    f.choice("method", method, {"nearest", "average", "linear", "linear_corners", "listed"},
             "How entries are weighted.");
    f("is_adjoint", is_adjoint, "Apply the transpose of resizing from `size` to the input's size.");
    f("targets", targets, "With method 'listed', the entry that each tap adds to.").at_least(0);
    f("sources", sources, "The entry that each tap reads.").at_least(0);
    f("weights", weights, "The weight of each tap.");
  }

  void infer(Inference& io) const {
    const int along = io.shape(0).axis(axis);
    const auto fit = [&](const Dims& entries, bool are_read) {
      return entries.size() == weights.size() &&
             (entries.empty() || std::ranges::max(entries) < (are_read ? io.shape(0)[along] : size));
    };
    require(fit(targets, is_adjoint) && fit(sources, !is_adjoint), "the taps do not fit data ", io.shape(0));
    io.set_output(0, io.shape(0).with(along, size));
  }

  std::vector<Tap> taps_between(int64_t old_size, int64_t new_size) const {
    if (method != Resampling::listed) return list_taps(method, old_size, new_size);
    std::vector<Tap> taps;
    for (size_t tap = 0; tap < weights.size(); ++tap)
      taps.push_back({targets[tap], sources[tap], weights[tap]});
    return taps;
  }

  template <class T>
  void compute(const KernelCall& call) const {
    if (call.out[0].elements() == 0) return;
    const AxisSplit from(call.in[0].shape, call.in[0].shape.axis(axis));
    std::vector<Tap> taps = is_adjoint ? taps_between(size, from.size) : taps_between(from.size, size);
    if (is_adjoint) {
      for (Tap& tap : taps) std::swap(tap.source, tap.target);
    }
    const SparseRows<T> matrix(taps, size);
    const T* in = call.input<T>(0);
    T* out = call.output<T>(0);
    if (from.inner == 1) {
      return parallel_each(from.outer, 2 * std::ssize(taps), [&](int64_t line) {
        for (int64_t target = 0; target < size; ++target)
          out[(line * size) + target] = matrix.entry(target, in + (line * from.size));
      });
    }
    parallel_for(from.outer * size, from.inner * ceil_div(std::ssize(taps), size),
                 [&](int64_t begin, int64_t end) {
                   vectorized_for<T>([&] {
                     for (int64_t row = begin; row < end; ++row)
                       matrix.entries(row % size, in + (row / size * from.size * from.inner), from.inner,
                                      out + (row * from.inner));
                   });
                 });
  }

  Value gradient(const Grad& g) const {
    const int64_t old_size = g.x.shape()[g.x.shape().axis(axis)];
    return call("_internal_resample_axis", {g.dy},
                with(g.attributes, {{"size", old_size}, {"is_adjoint", !is_adjoint}}));
  }

  bool move_channels_last(const Shape& data) {
    axis = axis_when_channels_last(axis, data.rank());
    return true;
  }
};

Value resample_axis(const Value& x, int axis, int64_t size, Resampling method) {
  return x.shape()[axis] == size ? x : call(ResampleAxis{axis, size, method}, {x});
}

const Family family([] {
  declare<ResampleAxis>("_internal_resample_axis", "Brings one axis to another size, by weighted sums.");
});

}  // namespace

Value resample_axis(const Value& x, int axis, int64_t size, const std::vector<Tap>& taps) {
  ResampleAxis op{axis, size, Resampling::listed};
  for (const auto& [target, source, weight] : taps) {
    op.targets.push_back(target);
    op.sources.push_back(source);
    op.weights.push_back(weight);
  }
  return call(std::move(op), {x});
}

Value resample(const Value& images, int64_t height, int64_t width, Resampling method) {
  // The pass along rows is not vectorised, so it runs when there are the fewest rows.
  if (height < images.shape()[2])
    return resample_axis(resample_axis(images, 2, height, method), 3, width, method);
  return resample_axis(resample_axis(images, 3, width, method), 2, height, method);
}

}  // namespace mx
