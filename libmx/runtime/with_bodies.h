#pragma once

#include "mx/operator/declare.h"
#include "mx/runtime/program.h"

namespace mx {

struct Bodies {
  std::span<const std::unique_ptr<const Program>> programs;
  Context context;  ///< Of their results.
};

/// Gradients pass through the copy.
NDArray dense(const NDArray& array);
/// Waits for it. `name` is for the error if it has not one element.
double number_in(const NDArray& array, const char* name);

template <class T>
std::vector<T> picked(std::span<const T> items, const Dims& indices) {
  std::vector<T> result;
  for (const int64_t index : indices) result.push_back(items[index]);
  return result;
}

struct BodyTypes {
  std::vector<TensorType> variables;
  std::vector<TensorType> outputs;
};

/// Inference visits a node several times, which would multiply with each level of nesting.
/// A copy starts empty, since it may get other bodies.
struct InferredBodies : LruCache<std::string, BodyTypes> {
  InferredBodies() : LruCache(32) {}
  InferredBodies(const InferredBodies& /*other*/) : InferredBodies() {}
};

/// What the operators with bodies share. `input_of[b][v]` is the operator's input that feeds variable `v` of
/// body `b`.
struct WithBodies {
  Subgraphs subgraphs;
  std::vector<Dims> input_of;
  int64_t num_args = 0;
  int64_t num_outputs = 1;
  mutable InferredBodies inferred;

  void count_fields(Fields& f);
  static void location_field(Fields& f, const char* name, Dims& locations, const char* doc);

  int64_t input_count() const { return subgraphs.empty() ? 0 : num_args - std::ssize(subgraphs); }
  void check_body(size_t body, int64_t outputs) const;
  void ports(Ports& p) const;

  static std::vector<TensorType> input_types(const Inference& io);
  /// Infers a body as far as `inputs` allow, adds what it learns of them, and returns the types of its
  /// outputs.
  std::vector<TensorType> infer_body(size_t body, std::vector<TensorType>& inputs) const;
  static void report_input(Inference& io, int input, const TensorType& type);
  static void report_output(Inference& io, int output, const TensorType& type);

  void run(const KernelCall& /*call*/) const { fail("only a program can run its bodies"); }
  double multiply_adds(Types /*inputs*/, Types /*outputs*/) const { fail("its work depends on the data"); }

  Arrays call_body(const Bodies& bodies, size_t body, std::span<const NDArray> inputs) const {
    return bodies.programs[body]->call(picked(inputs, input_of[body]), bodies.context);
  }
};

}  // namespace mx
