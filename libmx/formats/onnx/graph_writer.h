#pragma once

#include <limits>
#include <map>
#include <unordered_map>

#include "messages.h"
#include "mx/graph/attributes.h"
#include "mx/graph/scalar.h"
#include "mx/ndarray/ndarray.h"

namespace mx::onnx_file {

class GraphWriter;

/// A value in the file that is being written. An empty one is an input that is left out.
struct Written {
  GraphWriter* writer = nullptr;
  std::string name;
  DType dtype = DType::unknown;
  std::vector<Shape> shapes;  ///< In each example. The inner values of a rule have none.

  int rank() const;
  /// The size of an axis in each example.
  Dims sizes(int64_t axis) const;
  /// Unless it differs between the examples.
  std::optional<int64_t> fixed_size(int64_t axis) const;
  /// With `unknown_size` where the examples differ.
  Shape common_shape() const;
};

using WrittenList = std::vector<Written>;

/// The messages of one graph, and the weights of the model.
class GraphWriter {
 public:
  /// The next node gets the name of this layer, and those after it a number too.
  void start_layer(std::string name) { layer_ = std::move(name); }
  std::string unique_name(const std::string& wanted);

  /// The spelling of an attribute tells its type; see `float_text`. `outputs` are names that are taken
  /// already.
  void add_node(std::string_view op, const WrittenList& inputs, const Attributes& attributes,
                const std::vector<std::string>& outputs, const std::string& more_fields = {});
  Written add_weight(const std::string& name, const NDArray& array);
  Written add_constant(const View& values);
  /// The same as a node, which readers do not take for something to train.
  void add_literal(const std::string& name, const View& values);

  /// The fields of a GraphProto that `body` adds.
  std::string nodes_of(FunctionRef<void()> body);
  const std::string& layer() const { return layer_; }

  std::vector<std::pair<std::string, NDArray>> weights;

 private:
  std::string layer_;
  std::string nodes_;
  std::unordered_map<std::string, int> name_counts_;
  std::map<std::string, Written> constants_;
};

/// One field of a message.
std::string bytes_field(uint32_t number, std::string_view bytes);
std::string integer_field(uint32_t number, int64_t value);
/// What comes before the `size` bytes of a field.
std::string field_start(uint32_t number, size_t size);
/// A TensorProto without its values.
std::string tensor_header(const std::string& name, const TensorType& type);
/// A ValueInfoProto. Its dynamic axes get names of their own.
std::string value_info(const std::string& name, const TensorType& type);

/// Adds a node, whose outputs have the dtype that ONNX gives them.
WrittenList nodes(std::string_view op, const WrittenList& inputs, const Attributes& attributes,
                  size_t outputs);
Written node(std::string_view op, const WrittenList& inputs, const Attributes& attributes = {});

/// Constants in the graph of `like`. A number has its dtype.
Written number(const Written& like, const Scalar& value, const Shape& shape = {});
Written integers(const Written& like, const Dims& list);
Written cast(const Written& x, DType dtype);
/// ONNX has no arithmetic on bools, and little on 8-bit integers, so those become int32.
Written widened(const Written& x);
Written operator+(const Written& a, const Written& b);
Written operator-(const Written& a, const Written& b);
Written operator*(const Written& a, const Written& b);
Written operator/(const Written& a, const Written& b);
Written slice(const Written& x, int64_t axis, int64_t begin,
              int64_t end = std::numeric_limits<int64_t>::max());
Written add_up(const WrittenList& parts);
Written concat(const WrittenList& parts, int64_t axis);
Written reshape(const Written& x, const Dims& shape);
Written unsqueeze(const Written& x, const Dims& axes);
/// As int64 from 0 to `last`, which has one element.
Written clipped_indices(const Written& given, const Written& last);
/// The size of an axis when the model runs, as a vector of one.
Written size_of_axis(const Written& x, int64_t axis);
/// 0, 1, ... as int64, up to that size.
Written positions_along(const Written& x, int64_t axis);

}  // namespace mx::onnx_file
