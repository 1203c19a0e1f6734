#include "checked_casts.h"
#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/kernels/convert.h"

namespace mx {
namespace {

/// Along axis 1, adds to each term the sum so far times the factor that lies between the two.
struct DecayingSum {
  bool is_reversed = false;

  void fields(Fields& f) { f("is_reversed", is_reversed, "Run from the last step to the first."); }
  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& terms = io.shape(0, 3, "(batch, step, channel)");
    require(terms[1] > 0, "terms has shape ", terms, ", but needs at least one step");
    io.expect_input(1, terms.with(1, terms[1] - 1));
  }

  template <class T>
  void compute(const KernelCall& call) const {
    const AxisSplit split(call.in[0].shape, 1);
    const int64_t links = (split.size - 1) * split.inner;
    copy(call.in[0], call.out[0]);
    parallel_each(split.outer, links, [&](int64_t sample) {
      const T* factors = call.input<T>(1) + (sample * links);
      T* sums = call.output<T>(0) + (sample * split.size * split.inner);
      if (is_reversed) {
        for (int64_t at = links - 1; at >= 0; --at) sums[at] += factors[at] * sums[at + split.inner];
      } else {
        for (int64_t at = 0; at < links; ++at) sums[at + split.inner] += factors[at] * sums[at];
      }
    });
  }

  Values gradient(const Grad& g) const {
    const Value d_terms = call("_internal_decaying_sum", {g.dy, g.in[1]}, {{"is_reversed", !is_reversed}});
    const int64_t steps = g.x.shape()[1];
    return {d_terms, slice_axis(is_reversed ? d_terms : g.y, 1, 0, steps - 1) *
                         slice_axis(is_reversed ? g.y : d_terms, 1, 1, steps)};
  }
};

struct HawkesLikelihood {
  enum Input : uint8_t { background, alpha, beta, state, lags, marks, valid_length, max_time };

  void ports(Ports& p) const {
    p.input("lda", "The background rate of each process: (batch, process).");
    p.input("alpha", "The events that one event causes, on average, for each process.");
    p.input("beta", "The rate at which an event's influence decays, for each process.");
    p.input("state", "The sum of exp(-beta * age) over earlier events: (batch, process).");
    p.input("lags", "The time from each event's predecessor to it: (batch, event).");
    p.input("marks", "The process of each event: (batch, event).").any_dtype();
    p.input("valid_length", "Events in each sequence.").usually_same_dtype();
    p.input("max_time", "How long each sequence was observed.");
    p.output("output");
    p.output("out_state");
  }

  void infer(Inference& io) const {
    const Shape& rates = io.shape(background, 2, "(batch, process)");
    for (const Input input : {alpha, beta}) io.expect_input(input, {rates[1]});
    for (const Input input : {valid_length, max_time}) io.expect_input(input, {rates[0]});
    io.expect_input(state, rates);
    io.expect_input(lags, {rates[0], unknown_size});
    io.expect_input(marks, io.partial_input(lags));
    io.set_output(0, {rates[0]});
    io.set_output(1, rates);
  }
  void infer_dtypes(Inference& io) const {
    infer_floating_dtypes(io);
    if (io.dtype(marks) == DType::unknown) io.expect_dtype(marks, DType::int32);
  }

  // All values are (batch, event, process), or broadcast to that.
  Values expand(const Call& c) const {
    const auto in = [&](Input input) { return as_floating(c.in[input]); };
    const Shape one_event = c.in[background].shape().with_inserted(1, 1);
    const int64_t events = c.in[lags].shape()[1];
    const auto valid_only = [&](const Value& values) {
      return call("SequenceMask", {values, c.in[valid_length]}, {{"use_sequence_length", true}, {"axis", 1}});
    };
    const Value rates = reshape(in(background), one_event);
    const Value first_state = reshape(in(state), one_event);
    const Value duration = along_axis(in(max_time), 0, 3);
    const Value gaps = valid_only(reshape(in(lags), {one_event[0], events, 1}));
    const Value processes = as_labels(valid_only(c.in[marks]), one_event[2]);
    const Value hits =
        valid_only(call("one_hot", {processes}, {{"depth", one_event[2]}, {"dtype", rates.dtype()}}));

    const Value decays = exp(-in(beta) * concat({gaps, duration - sum_over(gaps, {1})}, 1));
    const Value states =
        call("_internal_decaying_sum", {concat({first_state, hits, zeros_like(rates)}, 1), decays});
    const Value before_events = slice_axis(states, 1, 0, events) * slice_axis(decays, 1, 0, events);
    const Value last_state = slice_axis(states, 1, events + 1, events + 2);

    const Value intensities =
        select(hits, rates + (in(alpha) * in(beta) * before_events), scalar_like(rates, 1));
    const Value expected_events =
        (rates * duration) + (in(alpha) * (first_state + sum_over(hits, {1}) - last_state));
    const Value likelihood = sum_over(sum_over(log(intensities), {1}) - expected_events, {2});
    const DType dtype = c.out_types[0].dtype;
    return {cast(reshape(likelihood, c.out_types[0].shape), dtype),
            cast(reshape(last_state, c.out_types[1].shape), dtype)};
  }
};

const Family family([] {
  declare<HawkesLikelihood>(
      "_contrib_hawkesll",
      "The log likelihood of events under independent Hawkes processes, each with the intensity "
      "lda + alpha * beta * state, and their states at `max_time`.");
  declare<DecayingSum>("_internal_decaying_sum", "A running sum that is scaled between its terms.")
      .inputs({"terms", "factors"});
});

}  // namespace
}  // namespace mx
