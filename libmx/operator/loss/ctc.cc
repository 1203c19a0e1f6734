#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/math.h"
#include "mx/resource/scratch.h"
#include "softmax.h"

namespace mx {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();

// log(exp(a) + exp(b) + exp(c))
double log_sum(double a, double b, double c) {
  const double peak = math::maximum(a, math::maximum(b, c));
  if (peak == impossible) return impossible;
  return peak + std::log(std::exp(a - peak) + std::exp(b - peak) + std::exp(c - peak));
}

/// The ways to spell one label sequence. The symbols are its labels with a blank before, between and after
/// them.
class Alignments {
 public:
  Alignments(std::vector<int64_t> symbols, int64_t steps)
      : symbols_(std::move(symbols)),
        count_(std::ssize(symbols_)),
        steps_(steps),
        emitted_(checked_product(steps, count_)),
        arriving_(emitted_.size()) {}

  /// Notes the log probabilities of the symbols at one step.
  template <class T>
  void observe(int64_t step, const T* log_probabilities) {
    for (int64_t place = 0; place < count_; ++place)
      emitted_[(step * count_) + place] = log_probabilities[symbols_[place]];
  }

  /// The log probability of all alignments together. Call it after `observe`.
  double total() {
    // Before the first step, all paths are as if on the first blank.
    std::vector<double> paths(count_, impossible);
    paths[0] = 0;
    for (int64_t step = 0; step < steps_; ++step) {
      double* row = &arriving_[step * count_];
      for (int64_t place = 0; place < count_; ++place)
        row[place] = reach(paths, place, -1) + emitted_[(step * count_) + place];
      paths.assign(row, row + count_);
    }
    return reach(paths, count_ - 1, -1);
  }

  /// Calls `visit(step, symbol, share)` with the share of `total` that passes through each place at each
  /// step.
  void shares(double total, FunctionRef<void(int64_t, int64_t, double)> visit) const {
    std::vector<double> paths(count_, impossible);
    paths.back() = 0;
    for (int64_t step = steps_ - 1; step >= 0; --step) {
      for (int64_t place = 0; place < count_; ++place) {
        const double leaving = reach(paths, place, 1);
        visit(step, symbols_[place], std::exp(arriving_[(step * count_) + place] + leaving - total));
        paths[place] = leaving + emitted_[(step * count_) + place];
      }
    }
  }

 private:
  // A path stays, moves on by one, or skips the blank between two different labels.
  double reach(const std::vector<double>& paths, int64_t place, int64_t direction) const {
    const auto exists = [&](int64_t other) { return other >= 0 && other < count_; };
    const int64_t next = place + direction;
    const int64_t beyond = next + direction;
    return log_sum(paths[place], exists(next) ? paths[next] : impossible,
                   exists(beyond) && symbols_[beyond] != symbols_[place] ? paths[beyond] : impossible);
  }

  std::vector<int64_t> symbols_;
  int64_t count_;
  int64_t steps_;
  Scratch<double> emitted_;
  Scratch<double> arriving_;
};

struct CtcLoss {
  enum class Blank : uint8_t { first, last };

  bool use_data_lengths = false;
  bool use_label_lengths = false;
  Blank blank_label = Blank::first;

  void fields(Fields& f) {
    f("use_data_lengths", use_data_lengths, "Take the input `data_lengths`.");
    f("use_label_lengths", use_label_lengths, "Take the input `label_lengths`, and do not look for padding.");
    f.choice("blank_label", blank_label, {"first", "last"},
             "Which class is the blank. Labels are padded with 0 if it is the first, and with -1 if it is "
             "the last.");
  }
  void ports(Ports& p) const {
    p.input("data", "Scores before the softmax: (step, batch, class).");
    p.input("label", "Class numbers: (batch, position).").usually_same_dtype();
    p.input("data_lengths", "Steps in each sequence.").only_if(use_data_lengths).usually_same_dtype();
    p.input("label_lengths", "Labels in each sequence.").only_if(use_label_lengths).usually_same_dtype();
    p.output("output0");
    p.output("output1").hidden();
  }

  void infer(Inference& io) const {
    const Shape& data = io.shape(0, 3, "(step, batch, class)");
    require(data[2] > 0, "data has shape ", data, ", but needs at least one class");
    io.expect_input(1, {data[1], unknown_size});
    for (int lengths = 2; lengths < io.input_count(); ++lengths) io.expect_input(lengths, {data[1]});
    io.set_output(0, {data[1]});
    io.set_output(1, data);
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  static int64_t checked_length(double length, int64_t most, const char* name) {
    require(length >= 0 && length <= static_cast<double>(most), name, " holds ", length,
            ", but lengths must be 0 to ", most);
    return math::to_integer(length);
  }

  template <class T>
  std::vector<int64_t> symbols_of(const KernelCall& call, int64_t sample) const {
    const int64_t classes = call.in[0].shape[2];
    const int64_t room = call.in[1].shape[1];
    const int64_t lowest = blank_label == Blank::first ? 1 : 0;
    const int64_t blank = blank_label == Blank::first ? 0 : classes - 1;
    const T* labels = call.input<T>(1) + (sample * room);
    const int64_t length = use_label_lengths
                               ? checked_length(call.in.back().as<T>()[sample], room, "label_lengths")
                               : std::find(labels, labels + room, static_cast<T>(lowest - 1)) - labels;
    std::vector<int64_t> symbols = {blank};
    for (const T label : std::span(labels, length)) {
      require(label >= static_cast<T>(lowest) && math::to_integer(label) < lowest + classes - 1,
              "label holds ", label, ", but labels must be ", lowest, " to ", lowest + classes - 2);
      symbols.insert(symbols.end(), {math::to_integer(label), blank});
    }
    return symbols;
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const Shape& shape = call.in[0].shape;
    const int64_t classes = shape[2];
    const Scratch<T> logarithms(shape.elements());
    T* gradient = call.output<T>(1);
    log_softmax(call.input<T>(0), logarithms.data(), {shape, 2});
    softmax(call.input<T>(0), gradient, {shape, 2});
    parallel_each(shape[1], 256 * shape[0] * (call.in[1].shape[1] + 1), [&](int64_t sample) {
      const auto row = [&](int64_t step) { return ((step * shape[1]) + sample) * classes; };
      const int64_t steps =
          use_data_lengths ? checked_length(call.input<T>(2)[sample], shape[0], "data_lengths") : shape[0];
      Alignments alignments(symbols_of<T>(call, sample), steps);
      for (int64_t step = 0; step < steps; ++step) alignments.observe(step, &logarithms[row(step)]);
      const double total = alignments.total();
      call.output<T>(0)[sample] = static_cast<T>(-total);
      for (int64_t step = total == impossible ? 0 : steps; step < shape[0]; ++step)
        std::fill_n(gradient + row(step), classes, 0);
      if (total == impossible) return;
      alignments.shares(total, [&](int64_t step, int64_t symbol, double share) {
        gradient[row(step) + symbol] -= static_cast<T>(share);
      });
    });
  }

  Value gradient(const Grad& g) const {
    return along_axis(g.dy, 1, 3) * call("_backward_stored", {g.out[1]});
  }
};

const Family family([] {
  declare<CtcLoss>(
      "CTCLoss",
      "The connectionist temporal classification loss of each sequence: minus the log probability of "
      "its labels. Labels that do not fit into the steps give infinity, and a gradient of 0.")
      .aliases({"ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"})
      .heavy();
});

}  // namespace
}  // namespace mx
