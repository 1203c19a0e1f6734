#include "mx/operator/channel_ranges.h"
#include "mx/operator/expression.h"
#include "passes.h"

namespace mx {
namespace {

// Where a value lies in the widest concatenation that it is part of.
struct Home {
  ValueId whole = -1;
  int64_t first = 0;

  explicit operator bool() const { return whole >= 0; }
  friend bool operator==(const Home&, const Home&) = default;
};

// A whole starts empty, and each step that writes a part makes a new value of it in the same memory. Readers
// always take the latest, so the earlier one is dead by then.
class Joiner {
 public:
  explicit Joiner(const Graph& source)
      : source_(source),
        rewrite_(source),
        homes_(source.types.size()),
        is_at_home_(source.types.size()),
        latest_(source.types.size()) {}

  Graph run() {
    find_homes();
    for (const Step& step : source_.steps) {
      rewrite_.enter(step);
      if (step.op->traits().takes_channel_ranges) {
        apply_with_ranges(step);
      } else if (joins_channels(step) && homes_[step.outputs[0]]) {
        complete(step);
      } else {
        for (const ValueId input : step.inputs) plain(input);
        rewrite_.copy(step);
      }
    }
    for (const ValueId output : source_.outputs) plain(output);
    return rewrite_.finish();
  }

 private:
  int64_t channels_of(ValueId id) const { return source_.types[id].shape.back(); }

  bool joins_channels(const Step& step) const {
    if (!step.op->traits().is_concatenation) return false;
    const TensorType& result = source_.types[step.outputs[0]];
    // Convolutions count their offsets in 32 bits.
    return result.shape.elements() < (int64_t{1} << 31) && channels_of(step.inputs[0]) != result.shape.back();
  }

  void find_homes() {
    std::vector<bool> can_be_written_home(source_.types.size());
    for (const Step& step : source_.steps)
      can_be_written_home[step.outputs[0]] = step.op->traits().takes_channel_ranges;
    // From the back, so that a concatenation knows its own home before its parts get theirs.
    for (size_t index = source_.steps.size(); index-- > 0;) {
      const Step& step = source_.steps[index];
      const auto gains = [&](ValueId part) -> bool { return can_be_written_home[part] && !homes_[part]; };
      if (!joins_channels(step) || std::ranges::none_of(step.inputs, gains)) continue;
      Home& own = homes_[step.outputs[0]];
      if (!own) own = {step.outputs[0], 0};
      Home next = own;
      for (const ValueId part : step.inputs) {
        if (!homes_[part]) homes_[part] = next;
        next.first += channels_of(part);
      }
    }
  }

  Value& whole_of(const Home& home) {
    Value& whole = latest_[home.whole];
    if (!whole) whole = room_for(rewrite_.graph(), source_.types[home.whole]);
    return whole;
  }

  // A value that was made at home is copied out when a reader first needs it alone.
  Value plain(ValueId id) {
    if (!rewrite_[id]) {
      const Home& home = homes_[id];
      const Value& whole = whole_of(home);
      rewrite_[id] = id == home.whole
                         ? whole
                         : slice_axis(whole, whole.rank() - 1, home.first, home.first + channels_of(id));
    }
    return rewrite_[id];
  }

  void apply_with_ranges(const Step& step) {
    const ValueId data = step.inputs[0];
    const ValueId result = step.outputs[0];
    ChannelRanges ranges;
    // A step cannot write in place to what it reads.
    const bool reads_range = !rewrite_[data] && homes_[data].whole != homes_[result].whole;
    if (reads_range) ranges.source_first = homes_[data].first;
    Values operands = {reads_range ? whole_of(homes_[data]) : plain(data)};
    for (const ValueId input : std::span(step.inputs).subspan(1)) operands.push_back(plain(input));
    if (homes_[result]) {
      ranges.target_first = homes_[result].first;
      operands.push_back(whole_of(homes_[result]));
      is_at_home_[result] = true;
    }
    const Value made = call_all(with_channel_ranges(*step.op, ranges), operands)[0];
    (homes_[result] ? whole_of(homes_[result]) : rewrite_[result]) = made;
  }

  // Copies in the parts that were made elsewhere.
  void complete(const Step& step) {
    Home next = homes_[step.outputs[0]];
    for (const ValueId part : step.inputs) {
      if (!is_at_home_[part] || homes_[part] != next)
        whole_of(next) = write_channels(plain(part), whole_of(next), next.first);
      next.first += channels_of(part);
    }
    is_at_home_[step.outputs[0]] = true;
  }

  const Graph& source_;
  Rewrite rewrite_;
  std::vector<Home> homes_;
  std::vector<bool> is_at_home_;
  Values latest_;  // of each whole
};

}  // namespace

void join_in_place(Graph& graph) {
  const auto is_concatenation = [](const Step& step) { return step.op->traits().is_concatenation; };
  if (std::ranges::any_of(graph.steps, is_concatenation)) graph = Joiner(graph).run();
}

}  // namespace mx
