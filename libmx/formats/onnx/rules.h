#pragma once

#include "graph_writer.h"
#include "mx/common/error.h"
#include "mx/graph/operator.h"

/// \file
/// How operators are written in ONNX. One without a rule, or whose rule gives nothing, is written as its
/// expansion.

namespace mx::onnx_file {

/// The shape of `value` when the model runs. Each dynamic size must be that of an axis of one of `sources` in
/// all examples, except perhaps for one, which becomes -1.
Written find_shape(const Written& value, const WrittenList& sources, bool may_leave_one_open = false);

/// One use of an operator.
struct Layer {
  const Written& operator[](size_t input) const { return in[input]; }

  /// Attributes, with their defaults filled in.
  const std::string& word(const char* key) const;
  bool has(const char* key) const;
  bool flag(const char* key) const;
  int64_t integer(const char* key) const;
  double real(const char* key) const;
  Scalar scalar(const char* key) const;
  Dims integers(const char* key) const;

  /// Computing in floats would not do for integers: the least rounding may change a truncated result.
  void require_floats() const;

  /// As `find_shape`, from the inputs of the layer or of the model.
  Written shape_of(const Written& value, bool may_leave_one_open = false) const;
  Written filled(const Scalar& value) const;

  const Operator& op;
  WrittenList in;
  WrittenList out;  ///< Without names.
  const WrittenList& model_inputs;
};

struct Rules : std::map<std::string, std::function<WrittenList(const Layer&)>, std::less<>> {
  /// `rule` returns the first output or a list. They are converted to the dtypes of the layer's.
  template <class Rule>
  void add(std::initializer_list<const char*> names, const Rule& rule) {
    for (const char* name : names)
      (*this)[name] = [rule](const Layer& layer) { return WrittenList{rule(layer)}; };
  }

  /// The rule gets its inputs `widened`.
  template <class Rule>
  void add_for_numbers(std::initializer_list<const char*> names, const Rule& rule) {
    add(names, [rule](Layer layer) {
      std::ranges::transform(layer.in, layer.in.begin(), widened);
      return rule(layer);
    });
  }

  template <class Rule>
  void add_for_floats(std::initializer_list<const char*> names, const Rule& rule) {
    add(names, [rule](const Layer& layer) {
      layer.require_floats();
      return rule(layer);
    });
  }
};

/// Its visible outputs. Fails with the reason if it cannot be written.
WrittenList write_layer(const Layer& layer);

void add_elementwise_rules(Rules& rules);
void add_array_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_detection_rules(Rules& rules);

}  // namespace mx::onnx_file
