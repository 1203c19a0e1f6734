#include <cctype>

#include "contraction.h"
#include "vocabulary.h"

namespace mx {
namespace {

/// The axes of `a` and of `b` that a product sums over, in pairs.
using SummedAxes = std::pair<Dims, Dims>;

/// A product of `a` and `b`. `Rule` says which axes it sums over. The result has the others, those of `a`
/// first, unless the rule has a `share_batch` that changes the labels.
template <class Rule>
struct ProductOfTwo : Rule {
  // A number only scales, whatever axes were named: frontends make `inner` of this.
  SummedAxes summed(int a_rank, int b_rank) const {
    return a_rank == 0 || b_rank == 0 ? SummedAxes() : Rule::summed(a_rank, b_rank);
  }

  void infer(Inference& io) const {
    const Shape& a = io.partial_input(0);
    const Shape& b = io.partial_input(1);
    if (!a.has_rank() || !b.has_rank()) return;
    // This also completes the shape of a weight.
    const auto [a_axes, b_axes] = summed(a.rank(), b.rank());
    for (size_t pair = 0; pair < a_axes.size(); ++pair) {
      io.expect_input(1, b.with(b.axis(b_axes[pair]), a[a_axes[pair]]));
      io.expect_input(0, a.with(a.axis(a_axes[pair]), b[b_axes[pair]]));
    }
    infer_by_expanding(io, [this](const Call& c) { return Values{expand(c)}; });
  }

  Value expand(const Call& c) const {
    const int a_rank = c.in[0].rank();
    const int b_rank = c.in[1].rank();
    const auto [a_axes, b_axes] = summed(a_rank, b_rank);
    // Plain matrices need no sizes, so that a graph with them is compiled once for all.
    if (a_rank == 2 && b_rank == 2 && a_axes.size() == 1 && is_floating(common_dtype(dtypes_of(c.in)))) {
      const Values both = promoted(c.in);
      return matmul(both[0], both[1], a_axes[0] == 0, b_axes[0] == 1);
    }
    Dims b_labels(b_rank);
    for (size_t pair = 0; pair < a_axes.size(); ++pair) b_labels[b_axes[pair]] = a_axes[pair];
    Dims result = other_axes(a_rank, a_axes);
    for (const int64_t axis : other_axes(b_rank, b_axes)) result.push_back(b_labels[axis] = a_rank + axis);
    Dims a_labels = other_axes(a_rank);
    if constexpr (requires { &Rule::share_batch; }) Rule::share_batch(a_labels, b_labels, result);
    return contract({{c.in[0], a_labels}, {c.in[1], b_labels}}, result);
  }
};

struct LikeMatrices {
  static SummedAxes summed(int a_rank, int b_rank) { return {{a_rank - 1}, {std::max(b_rank - 2, 0)}}; }
};

struct StacksOfMatrices : LikeMatrices {
  void ports(Ports& p) const {
    p.input("a");
    p.input("b");
    p.output("out");
  }

  /// The axes before the last two are counted from the back, so that those of `a` and `b` meet.
  static void share_batch(Dims& a, Dims& b, Dims& result) {
    require(!a.empty() && !b.empty(), "a and b must have at least one axis each; use multiply for a number");
    result.clear();
    for (int64_t label = 2 - std::max(std::ssize(a), std::ssize(b)); label < 0; ++label) {
      for (Dims* labels : {&a, &b}) {
        if (const int64_t axis = std::ssize(*labels) - 2 + label; axis >= 0) (*labels)[axis] = label;
      }
      result.push_back(label);
    }
    if (a.size() > 1) result.push_back(a[a.size() - 2]);
    if (b.size() > 1) result.push_back(b.back());
  }
};

struct NamedAxes {
  Dims a_axes;
  Dims b_axes;

  void fields(Fields& f) {
    f("a_axes_summed", a_axes, "The axes of `a` to sum over.").required();
    f("b_axes_summed", b_axes, "The axis of `b` for each of those.").required();
  }
  void validate() const {
    require(a_axes.size() == b_axes.size(), "the summed axes ", a_axes, " and ", b_axes, " must be as many");
  }
  SummedAxes summed(int a_rank, int b_rank) const {
    return {distinct_axes(a_axes, a_rank), distinct_axes(b_axes, b_rank)};
  }
};

struct CountedAxes {
  int count = 0;

  void fields(Fields& f) {
    f("axes", count, "How many of the last axes of `a`, and of the first of `b`, to sum over.")
        .required()
        .at_least(0);
  }
  SummedAxes summed(int a_rank, int b_rank) const {
    require(count <= std::min(a_rank, b_rank), "axes is ", count, ", but a has ", a_rank, " and b ", b_rank);
    return {Shape(other_axes(a_rank)).part(a_rank - count, a_rank), other_axes(count)};
  }
};

/// A letter is its own label. The axes under an ellipsis are ..., -2, -1.
struct Einsum {
  static constexpr std::string_view ellipsis = "...";

  int num_args = 1;
  std::string subscripts;

  void fields(Fields& f) {
    f("num_args", num_args, "Number of inputs.").required().at_least(1).at_most(64);
    f("subscripts", subscripts, "A letter for each axis of each input, and of the result: 'ij,jk->ik'.");
    f.ignored("optimize", "int, optional, default='0'");
  }
  void ports(Ports& p) const { p.variadic("data", num_args, "The factors."); }

  static int letters_in(std::string_view term) {
    return static_cast<int>(term.size() - (term.find(ellipsis) == term.npos ? 0 : ellipsis.size()));
  }

  static Dims labels_of(std::string_view term, int unnamed_axes) {
    Dims labels;
    for (size_t place = 0; place < term.size(); ++place) {
      if (place == term.find(ellipsis)) {
        for (int label = -unnamed_axes; label < 0; ++label) labels.push_back(label);
        place += ellipsis.size() - 1;
      } else {
        const auto letter = static_cast<unsigned char>(term[place]);
        require(letter < 128 && std::isalpha(letter) != 0, "'", term,
                "' may hold only letters and one '...'");
        labels.push_back(letter);
      }
    }
    return labels;
  }

  /// The ellipsis, then the letters that occur once, in order.
  static std::string implicit_result(std::string_view inputs) {
    std::string term(ellipsis);
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::ranges::count(inputs, letter) == 1) term += letter;
    }
    return term;
  }

  Value expand(const Call& c) const {
    std::string all = subscripts;
    std::erase(all, ' ');
    const size_t arrow = all.find("->");
    const std::string inputs = all.substr(0, arrow);
    require(std::ranges::count(inputs, ',') + 1 == num_args, "subscripts '", subscripts,
            "' must have a term for each of the ", num_args, " operands");

    std::vector<Labelled> factors;
    int most_unnamed = 0;
    size_t start = 0;
    for (const Value& x : c.in) {
      const std::string term = inputs.substr(start, inputs.find(',', start) - start);
      start += term.size() + 1;
      const int unnamed = x.rank() - letters_in(term);
      factors.push_back({x, labels_of(term, unnamed)});
      require(std::ssize(factors.back().labels) == x.rank(), "'", term, "' does not fit an operand of shape ",
              x.shape());
      most_unnamed = std::max(most_unnamed, unnamed);
    }

    const std::string term = arrow == all.npos ? implicit_result(inputs) : all.substr(arrow + 2);
    const Dims result = labels_of(term, most_unnamed);
    require(std::ssize(result) == letters_in(term) + most_unnamed, "the result '", term,
            "' needs '...' for the axes that have no letter");
    for (const char letter : term) {
      require(letter == '.' || (std::ranges::count(term, letter) == 1 && inputs.find(letter) != inputs.npos),
              "each letter of the result '", term, "' must occur there once, and in an operand");
    }
    return contract(factors, result);
  }
};

const Family family([] {
  dialect<ProductOfTwo<LikeMatrices>>(
      "_np_dot", "Sums products over the last axis of `a`, and the last but one of `b` or its only one.")
      .inputs({"a", "b"});
  dialect<ProductOfTwo<StacksOfMatrices>>(
      "_npi_matmul",
      "Matrix products over the last two axes. The others broadcast, and either may be a vector.");
  dialect<ProductOfTwo<NamedAxes>>("_npi_tensordot", "Sums products over pairs of axes.").inputs({"a", "b"});
  dialect<ProductOfTwo<CountedAxes>>("_npi_tensordot_int_axes",
                                     "Sums products over the last axes of `a` and the first of `b`.")
      .inputs({"a", "b"});
  dialect<Einsum>("_npi_einsum",
                  "Sums products over the letters that the result lacks. It always chooses a cheap order.")
      .counted_by("num_args");
});

}  // namespace
}  // namespace mx
