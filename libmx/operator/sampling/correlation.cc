#include "floating.h"
#include "mx/operator/declare.h"
#include "mx/operator/window.h"

namespace mx {
namespace {

struct Correlation {
  int kernel_size = 1;
  int max_displacement = 1;
  int stride1 = 1;
  int stride2 = 1;
  int pad_size = 0;
  bool is_multiply = true;

  void fields(Fields& f) {
    const char* count = "int (non-negative)";
    f("kernel_size", kernel_size, "Side of the patches that are compared; odd.")
        .at_least(1)
        .described_as(count);
    f("max_displacement", max_displacement, "Largest shift of `data2`.").at_least(0).described_as(count);
    f("stride1", stride1, "Step between patches.").at_least(1).described_as(count);
    f("stride2", stride2, "Step between shifts.").at_least(1).described_as(count);
    f("pad_size", pad_size, "Zeros around both inputs.").at_least(0).described_as(count);
    f("is_multiply", is_multiply, "Compare by products, or else by absolute differences.");
  }

  void validate() const {
    constexpr int most_steps = 100;
    require(kernel_size % 2 == 1, "kernel_size is ", kernel_size, ", but must be odd");
    require(steps() <= most_steps, "max_displacement / stride2 is ", steps(), ", but may be at most ",
            most_steps);
  }

  /// The number of shifts in each direction.
  int64_t steps() const { return max_displacement / stride2; }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 4, "(batch, channel, height, width)");
    io.expect_input(1, data);
    Shape result = {data[0], ((2 * steps()) + 1) * ((2 * steps()) + 1)};
    for (const int axis : {2, 3}) {
      const int64_t room = data[axis] + (2 * (int64_t{pad_size} - max_displacement)) - kernel_size;
      require(room >= 0, "data1 ", data, " with pad_size ", pad_size, " is too small for kernel_size ",
              kernel_size, " and max_displacement ", max_displacement);
      result.push_back((room / stride1) + 1);
    }
    io.set_output(0, result);
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  Value padded(const Value& images) const {
    const Shape widths = join(Dims(4, 0), Dims(4, pad_size));
    return call("Pad", {images}, {{"mode", "constant"}, {"pad_width", widths}});
  }

  /// The pixels that the patches cover, shifted by `down` and `across`. Patches of one pixel skip the rest.
  Value window(const Value& images, const Shape& result, int64_t down, int64_t across) const {
    const int64_t step = kernel_size == 1 ? stride1 : 1;
    const auto count = [&](int axis) { return ((result[axis] - 1) * stride1 / step) + kernel_size; };
    return Window(images.shape())
        .narrow(2, {max_displacement + down, count(2), step})
        .narrow(3, {max_displacement + across, count(3), step})
        .take(images);
  }

  Value expand(const Call& c) const {
    const Shape& result = c.out_types[0].shape;
    const Value first = window(padded(c.in[0]), result, 0, 0);
    const Value second = padded(c.in[1]);
    Values scores;
    for (int64_t down = -steps(); down <= steps(); ++down) {
      for (int64_t across = -steps(); across <= steps(); ++across) {
        const Value shifted = window(second, result, down * stride2, across * stride2);
        scores.push_back(mean_over(is_multiply ? first * shifted : call("abs", {first - shifted}), {1}));
      }
    }
    if (kernel_size == 1) return concat(scores, 1);
    return call("Pooling", {concat(scores, 1)},
                {{"kernel", Dims(2, kernel_size)}, {"stride", Dims(2, stride1)}, {"pool_type", "avg"}});
  }
};

const Family family([] {
  declare<Correlation>("Correlation",
                       "Compares each patch of `data1` with the patches of `data2` around it. The result has "
                       "one channel for each shift.")
      .inputs({"data1", "data2"});
});

}  // namespace
}  // namespace mx
