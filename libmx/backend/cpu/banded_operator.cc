#include <cstring>
#include <map>

#include "band_schedule.h"
#include "mx/common/parallel.h"
#include "mx/operator/declare.h"
#include "mx/resource/scratch.h"
#include "passes.h"

namespace mx {
namespace {

using Member = BandSchedule::Member;
using Rows = BandSchedule::Rows;

class Bands {
 public:
  explicit Bands(BandSchedule schedule)
      : schedule_(std::move(schedule)), distinct_(schedule_.members.size()) {
    kernels_.reserve(2 * schedule_.bands.size() * schedule_.members.size());
    for (size_t band = 0; band < schedule_.bands.size(); ++band) {
      for (const bool continues : {false, true}) {
        for (size_t member = 0; member < schedule_.members.size(); ++member) {
          const Rows rows = new_rows(band, member, continues);
          kernels_.push_back(rows.begin < rows.end ? &kernel_for(member, rows) : nullptr);
        }
      }
    }
  }

  const BandSchedule& schedule() const { return schedule_; }

  void run(const KernelCall& call) const {
    const int threads = available_threads();
    // The same size for most schedules, so that a thread gets the memory that its cache already holds.
    const int64_t room = std::max(core_cache_bytes(), static_cast<int64_t>(schedule_.buffer_bytes));
    const Scratch<char> buffers(room * threads);
    SmallVector<int64_t, 16> next_tasks(threads, -1);
    const int64_t bands = std::ssize(schedule_.bands);
    parallel_tasks(schedule_.images * bands, threads, [&](int64_t task, int member) {
      const bool continues = std::exchange(next_tasks[member], task + 1) == task;
      run_band(call, task / bands, task % bands, continues, buffers.data() + (member * room));
    });
  }

 private:
  // A band is a small image of its own, and most bands are alike.
  const PreparedKernel& kernel_for(size_t index, Rows rows) {
    const Member& member = schedule_.members[index];
    if (!member.window) {
      PreparedKernel& kernel = distinct_[index][{}];
      if (!kernel) kernel = [op = member.op.get()](const KernelCall& call) { op->run(call); };
      return kernel;
    }
    SlidingWindow band = *member.window;
    const Rows source = BandSchedule::rows_needed(member, 0, rows);
    WindowAxis& height = band.axes[1];
    band.batch = 1;
    height.pad = source.begin - height.first_input(rows.begin);
    height.input = source.end - source.begin;
    height.output = rows.end - rows.begin;
    PreparedKernel& kernel = distinct_[index][{height.pad, height.input, height.output}];
    if (!kernel) kernel = member.sliding->prepare(band);
    return kernel;
  }

  Rows new_rows(size_t band, size_t member, bool continues) const {
    Rows rows = schedule_.bands[band][member];
    if (continues && band > 0) rows.begin = std::max(rows.begin, schedule_.bands[band - 1][member].end);
    return rows;
  }

  void run_band(const KernelCall& call, int64_t image, size_t band, bool continues, char* buffers) const {
    const auto buffered = [&](size_t index, Rows rows, size_t held_band) {
      const Member& maker = schedule_.members[index];
      const int64_t skipped = rows.begin - schedule_.bands[held_band][index].begin;
      return View{buffers + maker.buffer_offset + (skipped * schedule_.row_bytes(maker)),
                  band_shape(maker.result.shape, rows), maker.result.dtype};
    };
    const size_t count = schedule_.members.size();
    for (size_t index = 0; index < count; ++index) {
      const Member& member = schedule_.members[index];
      const Rows rows = new_rows(band, index, continues);
      if (const int64_t first = schedule_.bands[band][index].begin; first < rows.begin) {
        const View kept = buffered(index, {first, rows.begin}, band - 1);
        std::memmove(buffers + member.buffer_offset, kept.data, kept.bytes());
      }
      if (rows.begin >= rows.end) continue;
      SmallVector<View, 8> in;
      for (const BandSchedule::Operand& operand : member.operands) {
        const Rows needed = BandSchedule::rows_needed(member, in.size(), rows);
        const bool is_cut = !member.window || in.empty() || operand.type.shape == member.result.shape;
        if (operand.member >= 0) {
          in.push_back(buffered(operand.member, needed, band));
        } else {
          in.push_back(is_cut ? cut(call.in[operand.input], image, needed) : call.in[operand.input]);
        }
      }
      const View out = index + 1 == count ? cut(call.out[0], image, rows) : buffered(index, rows, band);
      const PreparedKernel& kernel = *kernels_[(((2 * band) + (continues ? 1 : 0)) * count) + index];
      kernel({in, {&out, 1}, call.is_training});
    }
  }

  Shape band_shape(Shape shape, Rows rows) const {
    std::fill_n(shape.begin(), schedule_.axis, 1);
    shape[schedule_.axis] = rows.end - rows.begin;
    return shape;
  }

  // Axes along which `whole` broadcasts stay as they are.
  View cut(const View& whole, int64_t image, Rows rows) const {
    const Shape& result = schedule_.members.back().result.shape;
    const Shape shape = join(Dims(result.rank() - whole.shape.rank(), 1), whole.shape);
    const Dims strides = shape.strides();
    if (shape[schedule_.axis] == 1) rows = {0, 1};
    int64_t offset = rows.begin * strides[schedule_.axis];
    for (int axis = schedule_.axis - 1; axis >= 0; image /= result[axis--]) {
      if (shape[axis] > 1) offset += image % result[axis] * strides[axis];
    }
    return {whole.as<char>() + (offset * size_of(whole.dtype)), band_shape(shape, rows), whole.dtype};
  }

  BandSchedule schedule_;
  std::vector<std::map<std::array<int64_t, 3>, PreparedKernel>> distinct_;  // by member
  std::vector<const PreparedKernel*> kernels_;  // by band, whether it continues, and member
};

struct InBands {
  std::shared_ptr<const Bands> bands;
  std::string steps;

  void fields(Fields& f) { f("steps", steps, "The operators that it runs, for people."); }
  void ports(Ports& p) const { p.variadic("data", std::ssize(bands->schedule().inputs)); }
  void infer(Inference& io) const { io.set_output(0, bands->schedule().members.back().result.shape); }
  void run(const KernelCall& call) const { bands->run(call); }
};

/// Without windows, the result may take the place of an input.
struct ElementwiseInBands : InBands {};

const Family family([] {
  declare<InBands>("_internal_in_bands", "Runs several steps on a few rows at a time.").heavy();
  declare<ElementwiseInBands>("_internal_elementwise_in_bands", "The same for elementwise steps alone.")
      .elementwise()
      .heavy();
});

}  // namespace

OperatorRef banded_operator(BandSchedule schedule) {
  std::vector<std::string> steps;
  bool has_windows = false;
  for (const Member& member : schedule.members) {
    steps.push_back(member.op->name());
    has_windows = has_windows || member.window;
  }
  schedule.plan();
  InBands op{std::make_shared<const Bands>(std::move(schedule)), text(steps)};
  return has_windows ? make_operator(std::move(op)) : make_operator(ElementwiseInBands{std::move(op)});
}

}  // namespace mx
