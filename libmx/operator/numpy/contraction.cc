#include "contraction.h"

#include <map>

#include "vocabulary.h"

namespace mx {
namespace {

bool has(const Dims& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

/// Those of `labels` that `others` has too, or else those that it lacks.
Dims among(const Dims& labels, const Dims& others, bool wanted = true) {
  Dims found;
  for (const int64_t label : labels) {
    if (has(others, label) == wanted) found.push_back(label);
  }
  return found;
}

Dims outside(const Dims& labels, const Dims& others) { return among(labels, others, false); }
Dims either(const Dims& a, const Dims& b) { return join(a, outside(b, a)); }

Dims axes_in(const Labelled& x, const Dims& labels) {
  Dims axes;
  for (const int64_t label : labels) axes.push_back(std::ranges::find(x.labels, label) - x.labels.begin());
  return axes;
}

Labelled without_repeats(Labelled x) {
  for (int second = 1; second < x.value.rank(); ++second) {
    const int64_t label = x.labels[second];
    const auto first = static_cast<int>(axes_in(x, {label})[0]);
    if (first == second) continue;
    require(x.value.shape()[first] == x.value.shape()[second], "an operand has shape ", x.value.shape(),
            ", but its axes with one letter must have one size");
    return without_repeats({call("diag", {x.value}, {{"axis1", first}, {"axis2", second}}),
                            join(Shape(x.labels).without(second).without(first), {label})});
  }
  return x;
}

/// The labels on each side of a batch of matrix products.
struct GemmLabels {
  Dims batch;
  Dims rows;
  Dims depth;
  Dims columns;

  Dims stack(const Dims& first, const Dims& second) const { return join(batch, join(first, second)); }
};

class Contraction {
 public:
  /// Axes of size one are dropped. That is all that broadcasting takes, since their factor then lacks the
  /// label.
  void add(const Labelled& given) {
    const Labelled x = without_repeats(given);
    Dims labels;
    for (int axis = 0; axis < x.value.rank(); ++axis) {
      const int64_t size = x.value.shape()[axis];
      int64_t& known = sizes_.try_emplace(x.labels[axis], size).first->second;
      if (size == 1) continue;
      require(known == 1 || known == size, "an operand has shape ", given.value.shape(), ", but its size ",
              size, " does not broadcast with the size ", known, " of another");
      known = size;
      labels.push_back(x.labels[axis]);
    }
    factors_.push_back({reshape(x.value, shape_of(labels)), labels});
  }

  Value finish(const Dims& result) {
    for (size_t index = 0; index < factors_.size(); ++index)
      factors_[index] = summed_to(factors_[index], needed_beside(index, index, result));
    while (factors_.size() > 1) {
      const auto [first, second] = best_pair(result);
      factors_[first] = multiply(factors_[first], factors_[second], needed_beside(first, second, result));
      factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(second));
    }
    return reshape(aligned(factors_[0], result), shape_of(result));
  }

 private:
  Shape shape_of(const Dims& labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  /// As a double, since a product that is only considered may be too large for an integer.
  double volume(const Dims& labels) const {
    double product = 1;
    for (const int64_t size : shape_of(labels)) product *= static_cast<double>(size);
    return product;
  }

  /// The labels of two factors that the result or another factor has, in the order of those.
  Dims needed_beside(size_t first, size_t second, Dims needed) const {
    for (size_t other = 0; other < factors_.size(); ++other) {
      if (other != first && other != second) needed = either(needed, factors_[other].labels);
    }
    return among(needed, join(factors_[first].labels, factors_[second].labels));
  }

  /// The two factors whose product frees the most memory, and among equals takes the least arithmetic.
  std::pair<size_t, size_t> best_pair(const Dims& result) const {
    std::map<std::pair<double, double>, std::pair<size_t, size_t>> by_cost;
    for (size_t second = 1; second < factors_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Dims& a = factors_[first].labels;
        const Dims& b = factors_[second].labels;
        const double growth = volume(needed_beside(first, second, result)) - volume(a) - volume(b);
        by_cost.try_emplace({growth, volume(either(a, b))}, first, second);
      }
    }
    return by_cost.begin()->second;
  }

  /// With its axes in the order of `labels`, and size one for those that it lacks.
  Value aligned(const Labelled& x, const Dims& labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(has(x.labels, label) ? sizes_.at(label) : 1);
    return reshape(transpose(x.value, axes_in(x, among(labels, x.labels))), shape);
  }

  Labelled summed_to(const Labelled& x, const Dims& needed) const {
    const Dims kept = among(x.labels, needed);
    const Dims summed = outside(x.labels, kept);
    if (summed.empty() || is_floating(x.value.dtype()))
      return {reshape(sum_over(x.value, axes_in(x, summed)), shape_of(kept)), kept};
    // `sum` would fail where integers must wrap around.
    return multiply(x, {full(x.value.graph(), shape_of(summed), DType::int64, 1), summed}, kept);
  }

  /// The way to see a product as a GEMM that copies the fewest elements. Leading labels of the result may
  /// join the batch even if one factor lacks them, as broadcasting a small factor beats moving a large one.
  GemmLabels best_gemm(const Dims& a, const Dims& b, const Dims& result) const {
    std::map<double, GemmLabels> by_cost;
    for (int leading = 0; leading <= std::ssize(result); ++leading) {
      const Dims batch = either(Shape(result).part(0, leading), among(among(result, a), b));
      const Dims free = outside(result, batch);
      for (const Dims& depth : {outside(a, result), outside(b, result)}) {
        for (const Dims& rows : {among(a, free), among(free, a)}) {
          for (const Dims& columns : {among(b, free), among(free, b)}) {
            const GemmLabels gemm{batch, rows, depth, columns};
            const auto copied = [&](const Dims& labels, const Dims& first, const Dims& second) {
              const bool fits = labels == gemm.stack(first, second) || labels == gemm.stack(second, first);
              return fits ? 0 : volume(gemm.stack(first, second));
            };
            by_cost.try_emplace(
                copied(a, rows, depth) + copied(b, depth, columns) + copied(result, rows, columns), gemm);
          }
        }
      }
    }
    return by_cost.begin()->second;
  }

  Labelled by_gemm(const Labelled& a, const Labelled& b, const GemmLabels& gemm) const {
    // Each comes with whether GEMM must read it transposed.
    const auto matrices = [&](const Labelled& x, Dims first, Dims second) {
      const Shape inner = outside(x.labels, gemm.batch);
      const bool is_transposed = inner != join(first, second) && inner == join(second, first);
      if (is_transposed) std::swap(first, second);
      const Dims labels = gemm.stack(first, second);
      const Shape shape =
          join(shape_of(gemm.batch), {shape_of(first).elements(), shape_of(second).elements()});
      return std::pair(reshape(broadcast_to(aligned(x, labels), shape_of(labels)), shape), is_transposed);
    };
    const auto [left, transpose_a] = matrices(a, gemm.rows, gemm.depth);
    const auto [right, transpose_b] = matrices(b, gemm.depth, gemm.columns);
    const Value product = call(is_floating(left.dtype()) ? "batch_dot" : "_internal_wrapping_batch_dot",
                               {left, right}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
    const Dims labels = gemm.stack(gemm.rows, gemm.columns);
    return {reshape(product, shape_of(labels)), labels};
  }

  Labelled multiply(const Labelled& a, const Labelled& b, const Dims& result) const {
    if (outside(a.labels, result).empty()) return {aligned(a, result) * aligned(b, result), result};
    const GemmLabels gemm = best_gemm(a.labels, b.labels, result);
    // GEMM is slow for many products of two vectors.
    if (gemm.rows.empty() && gemm.columns.empty() && is_floating(a.value.dtype()))
      return summed_to(multiply(a, b, either(a.labels, b.labels)), result);
    if (result == gemm.stack(gemm.rows, gemm.columns)) return by_gemm(a, b, gemm);
    return by_gemm(b, a, {gemm.batch, gemm.columns, gemm.depth, gemm.rows});
  }

  std::map<int64_t, int64_t> sizes_;  ///< By label.
  std::vector<Labelled> factors_;
};

}  // namespace

Value contract(const std::vector<Labelled>& factors, const Dims& result) {
  DType common = DType::boolean;
  for (const Labelled& factor : factors) common = promote(common, factor.value.dtype());
  Contraction contraction;
  for (const auto& [value, labels] : factors)
    contraction.add({cast(cast(value, common), compute_dtype(common)), labels});
  return contraction.finish(result);
}

}  // namespace mx
