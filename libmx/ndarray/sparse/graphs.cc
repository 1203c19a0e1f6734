#include <cmath>
#include <set>
#include <unordered_map>

#include "mx/ndarray/array_operator.h"
#include "mx/operator/declare.h"
#include "mx/profiler/spans.h"
#include "mx/storage/shared_memory.h"
#include "sparse/entries.h"

/// \file
/// DGL's operators on graphs. A graph is a csr matrix whose values are the ids of its edges, and 0 is an id
/// like any other. So they have no dense kernels.

namespace mx::sparse {
namespace {

/// The stored edges of a graph, by the rows that they are in.
struct Edges {
  explicit Edges(const NDArray& graph)
      : parts(graph.sparse().parts()),
        starts(integers_in(parts.row_starts)),
        columns(integers_in(parts.indices)) {}

  SparseParts parts;
  IntegerSpan starts;
  IntegerSpan columns;
};

/// Edges of another graph: the position that each gets, and the slot that it had.
using ChosenEdges = std::vector<std::pair<int64_t, int64_t>>;

/// Without `old_ids`, the ids count from 0.
void store_edges(ChosenEdges chosen, const NDArray& old_ids, const NDArray& graph) {
  std::ranges::sort(chosen);
  Integers positions;
  Integers slots;
  for (const auto& [position, slot] : chosen) {
    positions.push_back(position);
    slots.push_back(slot);
  }
  const int64_t count = std::ssize(slots);
  set_entries(graph, positions,
              old_ids.is_none() ? integer_array(counting(count)) : take_pieces(old_ids, slots, {count}));
}

void check_vertices(IntegerSpan vertices, int64_t count) {
  for (const int64_t vertex : vertices)
    require(vertex >= 0 && vertex < count, "vertex ", vertex, " is out of range for a graph of ", count);
}

/// The edges in `rows` of `graph`, whose columns become places among `vertices`.
ChosenEdges renumbered(const NDArray& graph, IntegerSpan rows, IntegerSpan vertices, bool drops_others) {
  const Edges edges(graph);
  std::unordered_map<int64_t, int64_t> places;
  for (const int64_t vertex : vertices)
    require(places.emplace(vertex, places.size()).second, "vertex ", vertex, " is listed twice");
  ChosenEdges chosen;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (int64_t slot = edges.starts[rows[row]]; slot < edges.starts[rows[row] + 1]; ++slot) {
      if (const auto place = places.find(edges.columns[slot]); place != places.end()) {
        chosen.emplace_back((row * std::ssize(vertices)) + place->second, slot);
      } else {
        require(drops_others, "an edge leads to vertex ", edges.columns[slot], ", which is not listed");
      }
    }
  }
  return chosen;
}

/// Inputs and outputs that are matrices are graphs.
class GraphOperator : public ArrayKernel {
 public:
  Arrays apply(const Invocation& call, Types types) const final {
    const auto storage_for = [](const Shape& shape) {
      return shape.rank() == 2 ? StorageType::csr : StorageType::dense;
    };
    Arrays in;
    Arrays out;
    engine::Access access;
    for (const NDArray& input : call.inputs) {
      in.push_back(to_storage(input, storage_for(input.shape())).alias());
      access.reads.push_back(in.back().variable());
    }
    Arrays results;
    for (const TensorType& type : types) {
      results.push_back(
          NDArray(with_storage(type, storage_for(type.shape)), context_for_results(in[0].context())));
      out.push_back(results.back().alias());
      access.writes.push_back(out.back().as_written());
    }
    const auto task = [this, kept = call.op, in, out, profiled = profiler::current_call(name()),
                       random = traits().is_random ? next_random_key() : RandomKey()] {
      const profiler::KernelSpan span(profiled, name(), {});
      at_place([&] { return name(); }, [&] { compute(in, out, random); });
    };
    submit(task, access, {});
    return results;
  }

 protected:
  virtual void compute(const Arrays& in, const Arrays& out, RandomKey random) const = 0;

  static const Shape& square_graph(const Inference& io) {
    const Shape& graph = io.shape(0, 2, "(vertex, vertex)");
    require(graph[0] == graph[1], io.input_name(0), " has shape ", graph, ", but must be square");
    return graph;
  }
  /// A list of vertices is int64 unless it is given otherwise.
  static void assume_int64(Inference& io, int input) {
    if (io.dtype(input) == DType::unknown) io.expect_dtype(input, DType::int64);
  }

 private:
  void validate() override {}
};

class Adjacency final : public GraphOperator {
  void fields(Fields& /*f*/) override {}
  bool ports(Ports& /*p*/) const override { return false; }

  void infer(Inference& io) const override { io.set_output(0, io.shape(0, 2, "(vertex, vertex)")); }
  void infer_dtypes(Inference& io) const override { io.set_output_dtype(0, DType::float32); }

  void compute(const Arrays& in, const Arrays& out, RandomKey /*random*/) const override {
    SparseParts parts = in[0].sparse().parts();
    parts.values = NDArray({parts.values.shape(), DType::float32});
    std::fill_n(parts.values.view().as<float>(), parts.values.shape().elements(), 1.0F);
    out[0].sparse().set(std::move(parts));
  }
};

/// Gives `count()` graphs whose vertices and edges are numbered anew, and then perhaps the same with old ids.
class Renumbering : public GraphOperator {
 protected:
  virtual int count() const = 0;

  void fields(Fields& f) override {
    f("num_args", num_args_, "Number of inputs.").required().at_least(2);
    f("return_mapping", return_mapping_, "Also return each result with the old ids of its edges.").required();
  }
  void add_outputs(Ports& p) const { p.numbered_outputs(int64_t{count()} * (return_mapping_ ? 2 : 1)); }

  void infer_dtypes(Inference& io) const override {
    for (int input = 0; input < io.input_count(); ++input) assume_int64(io, input);
    const bool has_one_graph = io.input_count() == count() + 1;
    for (int output = 0; output < io.output_count(); ++output)
      io.set_output_dtype(output,
                          output < count() ? DType::int64 : io.dtype(has_one_graph ? 0 : output - count()));
  }

  void store_result(int index, const ChosenEdges& chosen, const NDArray& source, const Arrays& out) const {
    store_edges(chosen, {}, out[index]);
    if (return_mapping_) store_edges(chosen, values_of(source), out[count() + index]);
  }

  int num_args_ = 2;
  bool return_mapping_ = false;
};

class Subgraph final : public Renumbering {
  int count() const override { return num_args_ - 1; }

  bool ports(Ports& p) const override {
    p.input("graph");
    p.variadic("data", count(), "The vertices of each subgraph.");
    add_outputs(p);
    return true;
  }

  void infer(Inference& io) const override {
    square_graph(io);
    for (int output = 0; output < io.output_count(); ++output) {
      const int64_t size = io.shape(1 + (output % count()), 1, "(vertex,)")[0];
      io.set_output(output, {size, size});
    }
  }

  void compute(const Arrays& in, const Arrays& out, RandomKey /*random*/) const override {
    for (int index = 0; index < count(); ++index) {
      const Integers vertices = to_integers(in[1 + index]);
      check_vertices(vertices, in[0].shape()[0]);
      store_result(index, renumbered(in[0], vertices, vertices, true), in[0], out);
    }
  }
};

class Compaction final : public Renumbering {
  int count() const override { return num_args_ / 2; }

  void fields(Fields& f) override {
    Renumbering::fields(f);
    f("graph_sizes", sizes_, "The number of vertices in each graph.")
        .described_as("tuple of <long>")
        .required()
        .at_least(0);
  }
  void validate() override {
    require(num_args_ == 2 * std::ssize(sizes_), "graph_sizes ", sizes_,
            " needs a graph and a list of vertices for each size, but there are ", num_args_, " inputs");
  }
  bool ports(Ports& p) const override {
    p.variadic("graph_data", num_args_, "The sampled graphs, then their lists of vertices.");
    add_outputs(p);
    return true;
  }

  void infer(Inference& io) const override {
    for (int output = 0; output < io.output_count(); ++output) {
      const int index = output % count();
      const int64_t size = sizes_[index];
      const Shape& graph = io.shape(index, 2, "(vertex, vertex)");
      const Shape& vertices = io.shape(count() + index, 1, "(vertex,)");
      require(size <= graph[0] && size < vertices[0], "a graph of shape ", graph, " and a list of shape ",
              vertices, ", which ends in its count, cannot hold ", size, " vertices");
      io.set_output(output, {size, size});
    }
  }

  void compute(const Arrays& in, const Arrays& out, RandomKey /*random*/) const override {
    for (int index = 0; index < count(); ++index) {
      const Integers vertices = to_integers(in[count() + index]);
      require(vertices.back() == sizes_[index], "graph_sizes says ", sizes_[index],
              ", but the list of vertices ends in the count ", vertices.back());
      const IntegerSpan listed = std::span(vertices).first(sizes_[index]);
      store_result(index, renumbered(in[index], counting(sizes_[index]), listed, false), in[index], out);
    }
  }

  Dims sizes_;
};

/// `count` of the numbers below `bound`, by Floyd's method, which takes no longer for a large bound.
Integers draw_evenly(int64_t bound, int64_t count, RandomStream& random) {
  std::set<int64_t> drawn;
  for (int64_t last = bound - count; last < bound; ++last) {
    if (!drawn.insert(static_cast<int64_t>(random.below(last + 1))).second) drawn.insert(last);
  }
  return {drawn.begin(), drawn.end()};
}

/// `count` places among `weights`. Drawing without replacement is a race of exponential clocks.
Integers draw_by_weight(const NDArray& weights, int64_t count, RandomStream& random) {
  const NDArray copy = converted(weights, DType::float64);
  const std::span times(copy.view().as<double>(), copy.shape().elements());
  for (double& time : times) {
    require(time >= 0, "probability holds ", time, ", but none may be negative or NaN");
    time = time == 0 ? HUGE_VAL : -std::log1p(-random.uniform()) / time;
  }
  Integers places = counting(std::ssize(times));
  std::ranges::stable_sort(places, {}, [&](int64_t place) { return times[place]; });
  places.resize(count);
  return places;
}

class NeighborSample final : public GraphOperator {
 public:
  explicit NeighborSample(bool is_weighted) : is_weighted_(is_weighted), num_args_(first_seeds() + 1) {}

 private:
  struct Visit {
    int64_t vertex;
    int64_t hops;
    Integers slots;  ///< Of the edges that were drawn from it.
  };

  int first_seeds() const { return is_weighted_ ? 2 : 1; }
  int count() const { return num_args_ - first_seeds(); }
  /// The outputs are groups of `count()`: vertices, graphs, perhaps probabilities, and hops.
  int hops_group() const { return is_weighted_ ? 3 : 2; }

  void fields(Fields& f) override {
    f("num_args", num_args_, "Number of inputs.").required().at_least(first_seeds() + 1);
    f("num_hops", hops_, "How far to go from the seeds.").described_as("long").at_least(0);
    f("num_neighbor", neighbors_, "How many edges to draw from each vertex.")
        .described_as("long")
        .at_least(0);
    f("max_num_vertices", most_vertices_, "Edges to further vertices are left out.")
        .described_as("long")
        .at_least(1)
        .at_most(0x1p60);
  }
  bool ports(Ports& p) const override {
    p.input("csr_matrix", "The graph.");
    p.input("probability", "A weight for each vertex.").only_if(is_weighted_).is_listed = is_weighted_;
    p.variadic("seed_arrays", count(), "The vertices that each sample starts from.");
    p.numbered_outputs(int64_t{count()} * (hops_group() + 1));
    return true;
  }

  void infer(Inference& io) const override {
    const int64_t vertices = square_graph(io)[0];
    if (is_weighted_) io.expect_input(1, {vertices});
    for (int index = 0; index < count(); ++index) {
      const int64_t seeds = io.shape(first_seeds() + index, 1, "(vertex,)")[0];
      require(seeds <= most_vertices_, "there are ", seeds, " seeds, but max_num_vertices is ",
              most_vertices_);
      io.set_output(index, {most_vertices_ + 1});
      io.set_output(count() + index, {most_vertices_, vertices});
      for (int group = 2; group <= hops_group(); ++group)
        io.set_output((group * count()) + index, {most_vertices_});
    }
  }

  void infer_dtypes(Inference& io) const override {
    assume_int64(io, 0);
    for (int input = first_seeds(); input < io.input_count(); ++input) assume_int64(io, input);
    for (int output = 0; output < io.output_count(); ++output) {
      const int group = output / count();
      // Graphs and probabilities are taken from inputs 0 and 1.
      io.set_output_dtype(output, group == 0 || group == hops_group() ? DType::int64 : io.dtype(group - 1));
    }
  }

  // Breadth first, from the seeds.
  std::vector<Visit> walk(const Edges& edges, const Arrays& in, IntegerSpan seeds,
                          RandomStream& random) const {
    std::vector<Visit> visits;
    std::set<int64_t> reached;
    const auto reach = [&](int64_t vertex, int64_t hops) {
      if (std::ssize(visits) < most_vertices_ && reached.insert(vertex).second)
        visits.push_back({vertex, hops});
      return reached.contains(vertex);
    };
    for (const int64_t seed : seeds) reach(seed, 0);
    for (size_t next = 0; next < visits.size() && visits[next].hops < hops_; ++next) {
      const int64_t first = edges.starts[visits[next].vertex];
      const int64_t degree = edges.starts[visits[next].vertex + 1] - first;
      const IntegerSpan neighbors = edges.columns.subspan(first, degree);
      const int64_t wanted = std::min(neighbors_, degree);
      const Integers drawn = is_weighted_
                                 ? draw_by_weight(take_pieces(in[1], neighbors, {degree}), wanted, random)
                                 : draw_evenly(degree, wanted, random);
      for (const int64_t place : drawn) {
        if (reach(neighbors[place], visits[next].hops + 1)) visits[next].slots.push_back(first + place);
      }
    }
    std::ranges::sort(visits, {}, &Visit::vertex);
    return visits;
  }

  void compute(const Arrays& in, const Arrays& out, RandomKey key) const override {
    const Edges edges(in[0]);
    for (int index = 0; index < count(); ++index) {
      const Integers seeds = to_integers(in[first_seeds() + index]);
      check_vertices(seeds, in[0].shape()[0]);
      RandomStream random(key, index);
      Integers vertices;
      Integers hops;
      ChosenEdges chosen;
      for (const Visit& visit : walk(edges, in, seeds, random)) {
        const int64_t row_start = std::ssize(vertices) * in[0].shape()[1];
        for (const int64_t slot : visit.slots) chosen.emplace_back(row_start + edges.columns[slot], slot);
        vertices.push_back(visit.vertex);
        hops.push_back(visit.hops);
      }
      const int64_t found = std::ssize(vertices);
      vertices.resize(most_vertices_, absent);
      hops.resize(most_vertices_, absent);
      if (is_weighted_) store(take_pieces(in[1], vertices, {most_vertices_}), out[(2 * count()) + index]);
      vertices.push_back(found);
      store(integer_array(vertices), out[index]);
      store_edges(std::move(chosen), edges.parts.values, out[count() + index]);
      store(integer_array(hops), out[(hops_group() * count()) + index]);
    }
  }

  bool is_weighted_;
  int num_args_;
  int64_t hops_ = 1;
  int64_t neighbors_ = 2;
  int64_t most_vertices_ = 100;
};

const Family family([] {
  const auto on_graphs = [](const char* name, const char* doc,
                            std::function<std::unique_ptr<Operator>()> make) {
    return Declaration(name, doc, std::move(make)).reads_values().zero_gradient();
  };
  on_graphs("_contrib_dgl_adjacency", "A csr matrix with a float32 1 for each stored element.",
            std::make_unique<Adjacency>);
  on_graphs("_contrib_dgl_subgraph",
            "For each list of vertices, the csr graph of the edges between them, with ids that count from 0.",
            std::make_unique<Subgraph>)
      .counted_by("num_args");
  on_graphs(
      "_contrib_dgl_graph_compact",
      "Makes sampled graphs square: columns become places in the list of vertices, and the ids of edges "
      "count from 0.",
      std::make_unique<Compaction>)
      .counted_by("num_args");
  on_graphs(
      "_contrib_dgl_csr_neighbor_uniform_sample",
      "Samples the neighbourhood of each list of seeds. Returns the lists of vertices, which ascend, are "
      "padded with -1 and end in their count; then csr graphs with a row for each of those vertices; "
      "then the hops that led to each.",
      [] { return std::make_unique<NeighborSample>(false); })
      .counted_by("num_args")
      .random();
  on_graphs("_contrib_dgl_csr_neighbor_non_uniform_sample",
            "Like `dgl_csr_neighbor_uniform_sample`, but draws neighbours by their weights, and returns the "
            "weights of the vertices before the hops.",
            [] { return std::make_unique<NeighborSample>(true); })
      .counted_by("num_args")
      .random();
});

}  // namespace
}  // namespace mx::sparse
