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
    for (const std::vector<BandSchedule::Action>& actions : schedule_.parts) {
      operators_.emplace_back();
      for (const BandSchedule::Action& action : actions)
        operators_.back().push_back(operators.of(schedule_.members[action.member], action.rows));
    }
  }

  const BandSchedule& schedule() const { return schedule_; }

  void run(const KernelCall& call) const {
    const int threads = available_threads();
    // The same size for most schedules, so that a thread gets the memory that its cache already holds.
    const int64_t room = std::max(core_cache_bytes(), static_cast<int64_t>(schedule_.buffer_bytes));
    const Scratch<char> buffers(room * threads);
    const int64_t parts = std::ssize(schedule_.parts);
    parallel_tasks(schedule_.images * parts, threads, [&](int64_t task, int member) {
      run_part(call, task / parts, task % parts, buffers.data() + (member * room));
    });
  }

 private:
  void run_part(const KernelCall& call, int64_t image, int64_t part, char* buffers) const {
    SmallVector<int64_t, 16> first_rows(schedule_.members.size());
    const auto buffered = [&](size_t index, Rows rows) {
      const Member& maker = schedule_.members[index];
      char* const data =
          buffers + maker.buffer_offset + ((rows.begin - first_rows[index]) * schedule_.row_bytes(maker));
      return View{data, band_shape(maker.result.shape, rows), maker.result.dtype};
    };
    auto op = operators_[part].begin();
    for (const auto& [index, rows, keep_from] : schedule_.parts[part]) {
      const Member& member = schedule_.members[index];
      SmallVector<View, 8> in;
      for (const BandSchedule::Operand& operand : member.operands) {
        const Rows needed = BandSchedule::rows_needed(member, in.size(), rows);
        const bool is_cut = !member.window || in.empty() || operand.type.shape == member.result.shape;
        in.push_back(operand.member >= 0
                         ? buffered(operand.member, needed)
                         : (is_cut ? cut(call.in[operand.input], image, needed) : call.in[operand.input]));
      }
      const bool is_last = index + 1 == schedule_.members.size();
      if (!is_last && keep_from < rows.begin) {
        const View kept = buffered(index, {keep_from, rows.begin});
        std::memmove(buffers + member.buffer_offset, kept.data, kept.bytes());
      }
      first_rows[index] = keep_from;
      const View out = is_last ? cut(call.out[0], image, rows) : buffered(index, rows);
      (*op++)->run({in, {&out, 1}, call.is_training});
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
  std::vector<std::vector<OperatorRef>> operators_;  // for each action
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
