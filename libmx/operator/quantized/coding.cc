#include "elementwise.h"
#include "integer_operands.h"
#include "mx/common/parallel.h"

/// \file
/// From floats to 8-bit integers, and back.

namespace mx {
namespace {

struct WithCoding : Elementwise {
  void ports(Ports& p) const {
    for (const char* name : {"data", "scale", "zero_point"}) p.input(name).any_dtype();
  }

  static bool has_one_zero_point(const KernelCall& call) {
    return call.in[1].dtype == DType::float32 && is_byte(call.in[2].dtype) && call.in[2].elements() == 1;
  }
};

struct Quantize : WithCoding {
  void infer_dtypes(Inference& io) const { io.set_output_dtype(0, io.dtype(2)); }

  void run(const KernelCall& call) const {
    const View& data = call.in[0];
    const int64_t rows = call.in[1].elements();
    const bool has_row_scales =
        rows > 1 && !data.shape.empty() && call.in[1].shape == data.shape.with(data.shape.rank() - 1, 1);
    if ((rows == 1 || has_row_scales) && has_one_zero_point(call) && data.dtype == DType::float32) {
      const int64_t length = data.elements() / rows;
      return parallel_each(rows, 2 * length, [&](int64_t row) {
        quantize_floats(data.as<float>() + (row * length), length,
                        {coding_of(call.in[2]), call.input<float>(1)[row]},
                        call.output<uint8_t>(0) + (row * length));
      });
    }
    const double lowest = call.out[0].dtype == DType::int8 ? -128 : 0;
    map_elements(loops, std::array{data, call.in[1], call.in[2], view_of(&lowest)}, call.out[0],
                 DType::float32);
  }
};

struct Dequantize : WithCoding {
  void infer_dtypes(Inference& io) const {
    io.expect_dtype(2, io.dtype(0));
    io.set_output_dtype(0, DType::float32);
  }

  void run(const KernelCall& call) const {
    if (!has_one_zero_point(call) || call.in[1].elements() != 1) return Elementwise::run(call);
    const ScaledCoding coding = coding_at(call, 1);
    const int64_t count = call.in[0].elements();
    rescale_bytes({call.input<uint8_t>(0), coding}, 1, count,
                  {.multipliers = {&coding.scale, 1},
                   .dtype = DType::float32,
                   .data = call.out[0].data,
                   .stride = count});
  }
};

struct CodingForRange {
  void ports(Ports& p) const {
    p.input("data");
    p.output("scale");
    p.output("zero_point").of_dtype(DType::uint8);
  }
  void infer(Inference& io) const {
    io.expect_dtype(0, DType::float32);
    io.set_output(0, {});
    io.set_output(1, {});
  }
  void run(const KernelCall& call) const {
    const ScaledCoding coding = coding_for_range(call.input<float>(0), call.in[0].elements());
    *call.output<float>(0) = coding.scale;
    *call.output<uint8_t>(1) = coding.zero;
  }
};

const Family family([] {
  const auto to_steps = [](auto x, auto scale, auto zero_point, auto lowest) {
    const auto steps = std::nearbyint(x / scale) + zero_point;
    return steps > lowest ? std::min<decltype(steps)>(steps, lowest + 255) : lowest;
  };
  declare(quantize_name, "Rounds `data / scale` and adds the zero point, within 8 bits.",
          Quantize{{{element_loops<4>(to_steps), {}, true}}})
      .elementwise()
      .zero_gradient();

  const auto from_steps = [](auto x, auto scale, auto zero_point) { return (x - zero_point) * scale; };
  const auto gradient = [](const Grad& g) {
    return Values{{}, g.dy * dequantize(g.x, {scalar_like(g.y, 1), g.in[2]})};
  };
  declare(dequantize_name, "`(data - zero_point) * scale`.",
          Dequantize{{{element_loops<3>(from_steps), gradient, true}}})
      .elementwise();

  declare<CodingForRange>("_internal_coding_for_range", "The scale and zero point that cover the data.")
      .zero_gradient();
});

}  // namespace

Value quantize(const Value& x, const Coding& coding) {
  return call(quantize_name, {x, coding.scale, coding.zero_point});
}

Value dequantize(const Value& integers, const Coding& coding) {
  if (is_byte(integers.dtype()))
    return call(dequantize_name, {integers, coding.scale, or_zero(coding.zero_point, integers)});
  const Value floats = cast(integers, DType::float32);
  return (coding.zero_point ? floats - cast(coding.zero_point, DType::float32) : floats) * coding.scale;
}

Coding coding_for(const Value& x) {
  const Values found = call_all("_internal_coding_for_range", {x});
  return {found[0], found[1]};
}

}  // namespace mx
