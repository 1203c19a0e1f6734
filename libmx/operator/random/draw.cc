#include <utility>

#include "distributions.h"
#include "long_stream.h"
#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"
#include "mx/operator/declare.h"

namespace mx {
namespace {

/// Fills the output by `fill(block, first position, values)`. Each fixed block has its own stream.
template <class T, class Fill>
void draw_blocks(const KernelCall& call, const Fill& fill) {
  constexpr int64_t block_size = 256;
  constexpr int64_t draw_cost = 32;
  const View& out = call.out[0];
  const int64_t total = out.elements();
  parallel_each(ceil_div(total, block_size), block_size * draw_cost, [&](int64_t block) {
    const int64_t first = block * block_size;
    const int64_t count = std::min(block_size, total - first);
    std::array<T, block_size> values;
    fill(block, first, std::span(values.data(), count));
    convert_elements(values.data(), dtype_of<T>, out.as<char>() + (first * size_of(out.dtype)), out.dtype,
                     count);
  });
}

/// The same by `draw(stream, position)`.
template <class T, class Draw>
void draw_all(const KernelCall& call, const Draw& draw) {
  draw_blocks<T>(call, [&](int64_t block, int64_t position, std::span<T> values) {
    RandomStream stream(call.random, block);
    for (T& value : values) value = draw(stream, position++);
  });
}

/// The dtype of the result: the one asked for, else that of a given output, else `usual`.
void infer_drawn_dtype(Inference& io, std::optional<DType> asked, DType usual) {
  const DType given = io.output_dtype(0);
  const DType dtype = asked.value_or(given == DType::unknown ? usual : given);
  require(is_floating(dtype) == is_floating(usual), "the result must have ",
          is_floating(usual) ? "a floating-point" : "an integer", " dtype, not ", dtype);
  io.set_output_dtype(0, dtype);
}

constexpr const char* floating_dtypes = "{'None', 'bfloat16', 'float16', 'float32', 'float64'}";

/// Draws from one distribution, whose parameters are settings.
struct Draw {
  const Distribution* distribution = nullptr;
  bool is_like_input = false;
  std::array<double, 2> parameters = {distribution->parameters[0].usual, distribution->parameters[1].usual};
  Shape shape = Shape::unknown();
  std::optional<Context> context;
  std::optional<DType> dtype;

  void fields(Fields& f) {
    for (int index = 0; index < distribution->parameter_count(); ++index) {
      const Distribution::Parameter& parameter = distribution->parameters[index];
      f(parameter.setting, parameters[index], parameter.doc).described_as(parameter.type_name);
    }
    if (is_like_input) return;
    f("shape", shape, "Shape of the result.");
    f("ctx", context, "Device of the result, such as cpu(0).");
    f("dtype", dtype, "The dtype of the result; usually float32.").described_as(floating_dtypes);
  }
  void validate() const { distribution->check(parameters[0], parameters[1]); }
  void ports(Ports& p) const {
    if (is_like_input) p.input("data", "Gives the shape and dtype of the result.").listed_last();
  }

  void infer(Inference& io) const { is_like_input ? io.same_shape() : io.set_output(0, shape); }

  void infer_dtypes(Inference& io) const {
    if (is_like_input) io.dtypes_by_ports();
    if (!is_like_input || io.dtype(0) != DType::unknown) infer_drawn_dtype(io, dtype, DType::float32);
  }

  void run(const KernelCall& call) const {
    if (distribution->draw_many != nullptr) {
      return draw_blocks<double>(call, [&](int64_t block, int64_t /*position*/, std::span<double> values) {
        distribution->draw_many(call.random, block, parameters[0], parameters[1], call.out[0].dtype, values);
      });
    }
    draw_all<double>(call, [&](RandomStream& stream, int64_t /*position*/) {
      return distribution->draw(stream, parameters[0], parameters[1], call.out[0].dtype);
    });
  }
};

/// Draws from as many distributions as the parameter arrays have elements.
struct DrawForEach {
  const Distribution* distribution = nullptr;
  Dims shape;
  std::optional<DType> dtype;

  void fields(Fields& f) {
    f("shape", shape, "Shape of the draws from each distribution; these axes come last.").at_least(0);
    f("dtype", dtype, "The dtype of the result; usually float32.").described_as(floating_dtypes);
  }

  void ports(Ports& p) const {
    const auto& [first, second] = distribution->parameters;
    p.input(first.input, first.doc).any_dtype();
    if (second.input != nullptr) p.input(second.input, second.doc).any_dtype().listed_last();
  }

  void infer(Inference& io) const {
    const int last = io.input_count() - 1;
    io.expect_input(last, io.partial_input(0));
    io.expect_input(0, io.partial_input(last));
    io.set_output(0, join(io.shape(0), shape));
  }

  void infer_dtypes(Inference& io) const {
    const int last = io.input_count() - 1;
    if (io.dtype(last) == DType::unknown) io.expect_dtype(last, io.dtype(0));
    infer_drawn_dtype(io, dtype, DType::float32);
  }

  void run(const KernelCall& call) const {
    const ReadAs<double> first(call.in.front());
    const ReadAs<double> second(call.in.back());
    const int64_t count = call.in[0].elements();
    for (int64_t index = 0; index < count; ++index) distribution->check(first[index], second[index]);
    const int64_t draws_each = Shape(shape).elements();
    draw_all<double>(call, [&](RandomStream& stream, int64_t position) {
      const int64_t index = position / draws_each;
      return distribution->draw(stream, first[index], second[index], call.out[0].dtype);
    });
  }
};

struct DrawIntegers {
  int64_t low = 0;
  int64_t high = 0;
  Shape shape = Shape::unknown();
  std::optional<Context> context;
  std::optional<DType> dtype;

  void fields(Fields& f) {
    f("low", low, "Lower bound, which can be drawn.").required().described_as("long");
    f("high", high, "Upper bound, which is never drawn.").required().described_as("long");
    f("shape", shape, "Shape of the result.");
    f("ctx", context, "Device of the result, such as cpu(0).");
    f("dtype", dtype, "The dtype of the result; usually int32.").described_as("{'None', 'int32', 'int64'}");
  }
  void validate() const { require(low < high, "low is ", low, ", but must be below high, which is ", high); }
  void infer(Inference& io) const { io.set_output(0, shape); }

  void infer_dtypes(Inference& io) const {
    infer_drawn_dtype(io, dtype, DType::int32);
    const DType drawn = io.output_dtype(0);
    require(drawn == DType::int32 || drawn == DType::int64, "dtype must be int32 or int64, not ", drawn);
    require(drawn == DType::int64 || (std::in_range<int32_t>(low) && std::in_range<int32_t>(high - 1)), "[",
            low, ", ", high, ") does not fit int32; ask for dtype int64");
  }

  void run(const KernelCall& call) const {
    const DrawBelow draw(high - low);
    draw_blocks<int64_t>(call, [&](int64_t block, int64_t /*position*/, std::span<int64_t> values) {
      LongStream stream(call.random, block);
      for (int64_t& value : values) value = low + static_cast<int64_t>(draw(stream));
    });
  }
};

void declare_forms_of(const Distribution& distribution) {
  const std::string name = distribution.name;
  const std::string doc = text("Draws from ", distribution.description, ".");

  Declaration plain = declare(text("_random_", name).c_str(), doc.c_str(), Draw{&distribution});
  plain.aliases({text("random_", name).c_str()}).random();
  if (name == "uniform" || name == "normal") plain.aliases({distribution.name});

  declare(text("_random_", name, "_like").c_str(), text(doc, " The result is shaped like the input.").c_str(),
          Draw{.distribution = &distribution, .is_like_input = true})
      .random()
      .zero_gradient();

  declare(text("_sample_", name).c_str(),
          text(doc, " Each element of the inputs gives one distribution. Gradients treat draws as constants.")
              .c_str(),
          DrawForEach{&distribution})
      .aliases({text("sample_", name).c_str()})
      .random()
      .zero_gradient();
}

const Family family([] {
  for (const Distribution& distribution : distributions) declare_forms_of(distribution);
  declare<DrawIntegers>("_random_randint", "Draws integers from [low, high), each as likely as any other.")
      .aliases({"_npi_random_randint", "random_randint"})
      .inputs({})
      .random();
});

}  // namespace
}  // namespace mx
