#include <cmath>

#include "mx/kernels/tiling.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

struct Histogram {
  std::optional<int> bin_count;
  std::vector<double> range;

  void fields(Fields& f) {
    f("bin_cnt", bin_count, "Number of equal bins. Without it, `bins` gives the edges.").at_least(1);
    f("range", range, "With `bin_cnt`, the lowest and the highest edge.").described_as("");
  }

  void validate() {
    require(range.size() == (bin_count ? 2 : 0), "bin_cnt and a range of two numbers must be given together");
    if (!bin_count) return;
    require(range[0] <= range[1] && std::isfinite(range[1] - range[0]), "range ", range,
            " must be finite and must not fall");
    if (range[0] == range[1]) range = {range[0] - 0.5, range[1] + 0.5};
  }

  void ports(Ports& p) const {
    p.input("data");
    p.input("bins", "The edges, in rising order.").only_if(!bin_count);
    p.numbered_outputs(2);
  }

  void infer(Inference& io) const {
    const int64_t edges = bin_count ? int64_t{*bin_count} + 1 : io.shape(1, 1, "(edge,)")[0];
    require(edges >= 2, "bins must have at least 2 edges, not ", edges);
    io.set_output(0, {edges - 1});
    io.set_output(1, {edges});
  }

  void infer_dtypes(Inference& io) const {
    const DType data = io.dtype(0);
    if (!bin_count && io.dtype(1) == DType::unknown) io.expect_dtype(1, data);
    const DType of_equal_bins = data == DType::unknown || is_floating(data) ? data : DType::float64;
    io.set_output_dtype(0, DType::int64);
    io.set_output_dtype(1, bin_count ? of_equal_bins : io.dtype(1));
  }

  std::vector<double> edges_of(const KernelCall& call) const {
    const View& given_edges = call.out[1];
    std::vector<double> edges(given_edges.elements());
    const View view = view_of(edges.data(), given_edges.shape);
    if (!bin_count) {
      copy(call.in[1], view);
      require(std::ranges::adjacent_find(edges, std::not_fn(std::less_equal())) == edges.end(),
              "the edges in bins must not fall");
    } else {
      const double width = (range[1] - range[0]) / *bin_count;
      for (int edge = 0; edge < *bin_count; ++edge) edges[edge] = range[0] + (edge * width);
      edges.back() = range[1];
    }
    copy(view, given_edges);
    // Elements are counted by the edges that the caller sees.
    copy(given_edges, view);
    return edges;
  }

  void run(const KernelCall& call) const {
    const std::vector<double> edges = edges_of(call);
    fill(call.out[0], 0);
    auto* counts = call.output<int64_t>(0);
    for_each_as<double>(call.in[0], [&](int64_t /*index*/, double value) {
      const bool is_inside = value >= edges.front() && value <= edges.back();
      if (is_inside) ++counts[std::upper_bound(edges.begin(), edges.end() - 1, value) - edges.begin() - 1];
    });
  }
};

struct AllClose {
  float rtol = 1e-5F;
  float atol = 1e-8F;
  bool equal_nan = true;

  void fields(Fields& f) {
    f("rtol", rtol, "Tolerance relative to `b`.");
    f("atol", atol, "Absolute tolerance.");
    f("equal_nan", equal_nan, "Count two NaNs as close.");
  }
  void ports(Ports& p) const {
    p.input("a");
    p.input("b");
    p.output("output").of_dtype(DType::uint8);
  }
  void infer(Inference& io) const {
    io.expect_input(1, io.partial_input(0));
    io.expect_input(0, io.partial_input(1));
    io.set_output(0, {});
  }

  bool are_close(double a, double b) const {
    if (std::isnan(a) || std::isnan(b)) return equal_nan && std::isnan(a) && std::isnan(b);
    return a == b || (std::isfinite(b) && std::abs(a - b) <= atol + (rtol * std::abs(b)));
  }

  void run(const KernelCall& call) const {
    const int64_t elements = call.in[0].elements();
    std::array<PerTile<double>, 2> rooms;
    bool all = true;
    for (int64_t first = 0; first < elements && all; first += tile_capacity) {
      const int64_t count = std::min(tile_capacity, elements - first);
      const double* a = read_tile(call.in[0], first, count, rooms[0]);
      all = std::equal(a, a + count, read_tile(call.in[1], first, count, rooms[1]),
                       [&](double x, double y) { return are_close(x, y); });
    }
    *call.output<uint8_t>(0) = all ? 1 : 0;
  }
};

const Family family([] {
  declare<Histogram>(
      "_histogram",
      "The number of elements in each bin, and the edges. Only the last bin includes its upper edge.")
      .aliases({"_npi_histogram"})
      .zero_gradient();
  declare<AllClose>("_contrib_allclose", "1 if `|a - b| <= atol + rtol * |b|` everywhere, else 0.")
      .zero_gradient();
});

}  // namespace
}  // namespace mx
