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

// A band is a small image of its own, and most bands are alike.
class BandOperators {
 public:
  OperatorRef of(const Member& member, Rows rows) {
    if (!member.window) return member.op;
    const auto& [depth, height, width] = member.window->axes;
    const Rows source = BandSchedule::rows_needed(member, 0, rows);
    const Attributes changes = {{"batch", 1},
                                {"image", Dims{source.end - source.begin, width.input}},
                                {"positions", Dims{rows.end - rows.begin, width.output}},
                                {"pad", Dims{source.begin - height.first_input(rows.begin), width.pad}}};
    OperatorRef& op = made_[{&member, changes}];
    if (!op) op = member.op->definition().create(with(member.op->attributes(), changes));
    return op;
  }

 private:
  std::map<std::pair<const Member*, Attributes>, OperatorRef> made_;
};

class Bands {
 public:
  explicit Bands(BandSchedule schedule) : schedule_(std::move(schedule)) {
    BandOperators operators;
    for (size_t band = 0; band < schedule_.bands.size(); ++band) {
      for (const bool continues : {false, true}) {
        for (size_t index = 0; index < schedule_.members.size(); ++index) {
          const Rows rows = new_rows(band, index, continues);
          operators_.push_back(rows.begin < rows.end ? operators.of(schedule_.members[index], rows)
                                                     : nullptr);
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
      operators_[(((2 * band) + (continues ? 1 : 0)) * count) + index]->run(
          {in, {&out, 1}, call.is_training});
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
  std::vector<OperatorRef> operators_;  // by band, whether it continues, and member
};

struct InBands {
  std::shared_ptr<const Bands> bands;

  void fields(Fields& f) { f.ignored("steps", "string"); }
  void ports(Ports& p) const { p.variadic("data", std::ssize(bands->schedule().inputs)); }
  void infer(Inference& io) const { io.set_output(0, bands->schedule().members.back().result.shape); }
  void run(const KernelCall& call) const { bands->run(call); }
};

}  // namespace

// Settings cannot say a schedule, so the operator has a definition of its own, outside the registry.
OperatorRef banded_operator(BandSchedule schedule) {
  struct Owned {
    Definition definition;
    OperatorRef op;
  };
  const auto owned = std::make_shared<Owned>();
  Definition& definition = owned->definition;
  definition.name = "_internal_in_bands";
  definition.traits.in_place_inputs = ~0U;
  std::vector<std::string> steps;
  for (const Member& member : schedule.members) {
    steps.push_back(operator_text(*member.op));
    definition.traits.is_heavy = definition.traits.is_heavy || member.op->traits().is_heavy;
    if (member.window) definition.traits.in_place_inputs = 0;
  }
  schedule.plan();
  definition.make_default = [bands = std::make_shared<const Bands>(std::move(schedule))] {
    return std::make_unique<detail::Declared<InBands>>(InBands{bands});
  };
  owned->op = definition.create({{"steps", steps}});
  return {owned, owned->op.get()};
}

}  // namespace mx
