#include "declare_onnx.h"

#include "elementwise.h"
#include "mx/common/lru_cache.h"
#include "mx/common/parse.h"

namespace mx {
namespace {

// Arithmetic on sizes works on a few numbers, or at most on one for each position of a sequence.
constexpr int64_t most_inferred_elements = 1 << 22;
constexpr size_t most_cached_bytes = size_t{2} << 20;

constexpr std::array onnx_dtype_names = {
    "undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
    "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
    "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
    "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"};

// The largest int64, which models use for "to the end", is rounded up on its way through a double.
int64_t saturated(double number) {
  require(!std::isnan(number), "a size or an index is NaN");
  return number >= 0x1p63 ? std::numeric_limits<int64_t>::max()
                          : static_cast<int64_t>(std::max(number, -0x1p63));
}

struct Inferred {
  SmallVector<TensorType> outputs;
  size_t bytes;
};

struct OnnxOperator : OnnxNode {
  enum class Evaluation : uint8_t { compiled, inferred, on_host };

  std::function<Values(const OnnxCall&)> body;
  Evaluation evaluation = Evaluation::compiled;
  std::string settings_key;

  void fields(Fields& f) {
    texts.resize(signature->attributes.size());
    for (size_t index = 0; index < texts.size(); ++index)
      f(signature->attributes[index], texts[index], "As in ONNX.");
    f("inputs", positions, "The position in ONNX of each input.").at_least(0).at_most(signature->inputs - 1);
    f("outputs", output_count, "Number of outputs.").at_least(1).at_most(OnnxSignature::any_number);
    f("opset", opset, "The version of ONNX's operators that it comes from.");
    f.choice("evaluation", evaluation, {"compiled", "inferred", "on_host"},
             "inferred: inference computes it, since sizes depend on it; on_host: its sizes depend on data.");
  }

  void validate() {
    settings_key = text(reinterpret_cast<uintptr_t>(signature), texts, positions, output_count, " ", opset,
                        evaluation == Evaluation::inferred);
    require(evaluation != Evaluation::inferred || !signature->is_random, "random values cannot be inferred");
    for (const char* attribute : {"to", "dtype", "output_dtype", "output_datatype"}) dtype(attribute, {});
  }

  void adjust(Traits& traits) const {
    traits.reads_values = evaluation == Evaluation::on_host;
    traits.is_inferred = evaluation == Evaluation::inferred;
    traits.reads_content = !signature->reads.empty();
  }

  void ports(Ports& p) const {
    for (const int64_t position : positions) p.input(text("input", position)).any_dtype();
    if (output_count > 1) p.numbered_outputs(output_count);
  }

  void infer_dtypes(Inference& io) const {
    SmallVector<DType> dtypes;
    for (int input = 0; input < io.input_count(); ++input) dtypes.push_back(io.dtype(input));
    for (OnnxDTypes types{*this, dtypes, 0}; types.output < output_count; ++types.output)
      io.set_output_dtype(types.output, signature->gives(types));
  }

  // What is known already is checked when the expansion is made for good.
  bool has_nothing_to_infer(const Inference& io) const {
    for (int output = 0; output < output_count; ++output) {
      const TensorType& type = io.output_type(output);
      if (evaluation == Evaluation::inferred ? !type.content : !type.shape.is_known()) return false;
    }
    return true;
  }

  void infer(Inference& io) const {
    if (evaluation == Evaluation::on_host || has_nothing_to_infer(io)) return;
    infer_dtypes(io);
    if (signature->broadcasts && evaluation == Evaluation::compiled)
      return Elementwise{.broadcasts = true}.infer(io);
    SmallVector<TensorType> inputs;
    std::string key = settings_key;
    for (int input = 0; input < io.input_count(); ++input) {
      TensorType type = io.input_type(input);
      if (!type.shape.is_known() || (signature->reads_input(positions[input]) && !type.content)) return;
      if (type.dtype == DType::unknown) type.dtype = DType::float32;
      append_type_key(key, type, true);
      inputs.push_back(std::move(type));
    }
    // The layers of a model repeat the same arithmetic on sizes, and each new shape is inferred several
    // times.
    static auto* const cache = new LruCache<std::string, Inferred>(
        most_cached_bytes, [](const Inferred& entry) { return entry.bytes; });
    const Inferred found = cache->get(key, [&] { return infer_from(inputs, key.size()); });
    for (int output = 0; output < output_count; ++output) {
      io.set_output(output, found.outputs[output].shape);
      if (evaluation == Evaluation::inferred) io.set_content(output, found.outputs[output].content);
    }
  }

  Inferred infer_from(Types types, size_t key_bytes) const {
    Graph graph(false);
    Values inputs;
    for (const TensorType& type : types) inputs.push_back(graph.add_input(type));
    for (const Value& result : spell_out(graph, inputs)) graph.outputs.push_back(result.id());
    Inferred found{graph.types_of(graph.outputs), key_bytes + (sizeof(Inferred) * output_count)};
    // An eager call has no contents.
    const auto has_content = [&](const TensorType& type) {
      return type.content || signature->reads_only_sizes;
    };
    if (evaluation != Evaluation::inferred || !std::ranges::all_of(types, has_content)) return found;

    graph.remove_dead_steps();
    for (const Step& step : graph.steps) {
      require(graph.types[step.outputs[0]].shape.elements() <= most_inferred_elements,
              "sizes depend on it, so it may have at most ", most_inferred_elements, " elements");
    }
    SmallVector<View> contents;
    for (const TensorType& type : types) contents.push_back(type.content ? view_of_content(type) : View());
    run_steps(graph, contents, [&](size_t output, const View& values) {
      found.outputs[output].content = content_of(values);
      found.bytes += values.bytes();
    });
    return found;
  }

  Values spell_out(Graph& graph, const Values& inputs) const {
    OnnxCall onnx_call{*this, graph, inputs, inputs};
    for (Value& input : onnx_call.in) {
      if (size_of(input.dtype()) == 2) input = cast(input, DType::float32);
    }
    Values results = body(onnx_call);
    require(std::ssize(results) >= output_count, "it has ", results.size(), " outputs here, not ",
            output_count);
    results.resize(output_count);
    const SmallVector<DType> dtypes = dtypes_of(inputs);
    for (OnnxDTypes types{*this, dtypes, 0}; types.output < output_count; ++types.output) {
      const DType dtype = signature->gives(types);
      Value& result = results[types.output];
      const bool is_asked_for = signature->converts && dtypes[0] != dtype;
      const bool may_skip = size_of(dtype) == 2 && result.dtype() == DType::float32 && !is_asked_for;
      result = may_skip ? call("Cast", {result}, {{"dtype", dtype}, {optional_rounding_tag, true}})
                        : cast(result, dtype);
    }
    return results;
  }

  Values expand(const Call& c) const {
    if (evaluation != Evaluation::inferred || !c.out_types[0].content) return spell_out(c.graph, c.in);
    Values results;
    for (int output = 0; output < output_count; ++output)
      results.push_back(constant(c.graph, view_of_content(c.out_types[output])));
    return results;
  }
};

// Never destroyed, like the definitions.
std::map<std::string, OnnxSignature>& onnx_signatures() {
  static auto* const signatures = new std::map<std::string, OnnxSignature>;
  return *signatures;
}

}  // namespace

const std::string& OnnxNode::text_of(std::string_view attribute) const {
  static const auto* const unset = new std::string;
  const auto found = std::ranges::find(signature->attributes, attribute);
  return found == signature->attributes.end() ? *unset : texts[found - signature->attributes.begin()];
}

int64_t OnnxNode::integer(std::string_view attribute, std::optional<int64_t> fallback) const {
  require(has(attribute) || fallback, "the attribute ", attribute, " is missing");
  return has(attribute) ? parse_integer(text_of(attribute)) : *fallback;
}

bool OnnxNode::flag(std::string_view attribute, bool fallback) const {
  return integer(attribute, fallback) != 0;
}

double OnnxNode::real(std::string_view attribute, double fallback) const {
  return has(attribute) ? parse_real(text_of(attribute)) : fallback;
}

Dims OnnxNode::integers(std::string_view attribute, const Dims& fallback) const {
  return has(attribute) ? parse_dims(text_of(attribute)) : fallback;
}

std::string_view OnnxNode::choice(std::string_view attribute,
                                  std::initializer_list<std::string_view> words) const {
  const auto* found = has(attribute) ? std::ranges::find(words, text_of(attribute)) : words.begin();
  require(found != words.end(), attribute, " is '", text_of(attribute), "', but libmx has only ",
          std::vector(words));
  return *found;
}

DType OnnxNode::dtype(std::string_view attribute, DType fallback) const {
  const int64_t code = integer(attribute, 0);
  require(code == 0 || dtype_from_onnx(code) != DType::unknown, "libmx lacks the dtype ",
          onnx_dtype_name(code));
  return code == 0 ? fallback : dtype_from_onnx(code);
}

size_t OnnxNode::slot_of(int64_t position) const {
  require(has(position), "input ", position, " is missing");
  return std::ranges::find(positions, position) - positions.begin();
}

std::optional<double> OnnxCall::known_number(int64_t position) const {
  return has(position) ? given[slot_of(position)].known_number() : std::nullopt;
}

int OnnxCall::axis(std::optional<int64_t> fallback) const {
  return normalize_axis(integer("axis", fallback), (*this)[0].rank());
}

std::vector<double> OnnxCall::read_reals(int64_t position) const {
  return has(position) ? graph.read(given[slot_of(position)]) : std::vector<double>();
}

Dims OnnxCall::read_integers(int64_t position) const {
  Dims list;
  for (const double number : read_reals(position)) list.push_back(saturated(number));
  return list;
}

double OnnxCall::read_real(int64_t position, std::optional<double> fallback) const {
  if (!has(position) && fallback) return *fallback;
  const std::vector<double> numbers = graph.read(given[slot_of(position)]);
  require(numbers.size() == 1, "input ", position, " must have one element, not ", numbers.size());
  return numbers[0];
}

int64_t OnnxCall::read_integer(int64_t position, std::optional<double> fallback) const {
  return saturated(read_real(position, fallback));
}

void declare_onnx(const char* name, OnnxSignature signature, std::function<Values(const OnnxCall&)> expand) {
  for (const int64_t position : signature.reads) signature.inputs = std::max(signature.inputs, position + 1);
  if (signature.gives == nullptr) signature.gives = like_input<0>;
  const std::string full_name = text(onnx_prefix, name);
  const OnnxSignature& kept = onnx_signatures()[full_name] = std::move(signature);
  declare(full_name.c_str(), "The operator of ONNX.", OnnxOperator{{&kept}, std::move(expand)});
}

const OnnxSignature* onnx_signature(const Definition& definition) {
  const auto found = onnx_signatures().find(definition.name);
  return found == onnx_signatures().end() ? nullptr : &found->second;
}

std::string onnx_dtype_name(int64_t code) {
  return code >= 0 && code < std::ssize(onnx_dtype_names) ? onnx_dtype_names[code] : text("number ", code);
}

DType dtype_from_onnx(int64_t code) {
  return dtype_from_name(onnx_dtype_name(code)).value_or(DType::unknown);
}

int onnx_code(DType dtype) {
  return static_cast<int>(std::ranges::find(onnx_dtype_names, name_of(dtype)) - onnx_dtype_names.begin());
}

}  // namespace mx
