#include "mixed_precision.h"

namespace mx {
namespace {

struct BatchNorm {
  enum class Form : uint8_t { current, with_relu, old, synchronized };

  Form form = Form::current;
  double eps = 1e-3F;
  float momentum = 0.9F;
  bool fix_gamma = true;
  bool use_global_stats = false;
  bool output_mean_var = false;
  int axis = 1;
  int devices = 1;

  bool gives_variance() const { return form == Form::old || form == Form::synchronized; }

  void fields(Fields& f) {
    f("eps", eps, "Added to the variance.");
    f("momentum", momentum, "Share of the old value in each update of the moving statistics.");
    f("fix_gamma", fix_gamma, "Use a gamma of 1, whatever the input holds.");
    f("use_global_stats", use_global_stats,
      "Use the moving statistics in training too, and leave them alone.");
    f("output_mean_var", output_mean_var,
      gives_variance() ? "Also return the mean and the variance."
                       : "Also return the mean, and one over the deviation.");
    if (form == Form::synchronized) {
      f("ndev", devices, "Devices that share their statistics. Training needs 1.");
      f.ignored("key", "string, required");
    } else if (form != Form::old) {
      f("axis", axis, "The axis of the channels.");
      f.ignored("cudnn_off", "boolean, optional, default=0");
      f.ignored("min_calib_range", "float or None, optional, default=None");
      f.ignored("max_calib_range", "float or None, optional, default=None");
    }
  }

  void ports(Ports& p) const {
    p.input("data");
    p.input("gamma", "Scale of each channel.").any_dtype().parameter();
    p.input("beta", "Shift of each channel.").any_dtype().parameter();
    const auto statistic = [&](const char* name, const char* doc, const char* initializer) {
      InputPort& port = p.input(name, doc)
                            .any_dtype()
                            .parameter()
                            .mutated(Mutation::in_training)
                            .initialized_by(initializer);
      port.is_listed = form != Form::old;
    };
    statistic("moving_mean", "Running mean of each channel.", R"(["zero", {}])");
    statistic("moving_var", "Running variance of each channel.", R"(["one", {}])");
    p.output("output");
    p.output("mean").hidden(!output_mean_var);
    p.output("var").hidden(!output_mean_var);
  }

  void infer(Inference& io) const {
    io.same_shape(1);
    const Shape& data = io.partial_input(0);
    if (!data.has_rank()) return;
    const Shape channels = {data[data.axis(axis)]};
    for (int input = 1; input < io.input_count(); ++input) io.expect_input(input, channels);
    io.set_output(1, channels);
    io.set_output(2, channels);
  }

  // Half precision cannot hold the statistics, so they default to float32.
  void infer_dtypes(Inference& io) const {
    io.expect_dtype(0, io.output_dtype(0));
    if (io.dtype(0) == DType::unknown) return;
    require(is_floating(io.dtype(0)), "data has dtype ", io.dtype(0), ", but must hold floats");
    const DType precise = compute_dtype(io.dtype(0));
    for (int input = 1; input < io.input_count(); ++input) {
      if (io.dtype(input) == DType::unknown) io.expect_dtype(input, precise);
    }
    io.set_output_dtype(0, io.dtype(0));
    io.set_output_dtype(1, precise);
    io.set_output_dtype(2, precise);
  }

  Values expand(const Call& c) const {
    const DType precise = compute_dtype(c.in[0].dtype());
    const Value& x = c.in[0];
    const Value gamma = cast(c.in[1], precise);
    const Value beta = cast(c.in[2], precise);
    Values results =
        c.is_training && !use_global_stats
            ? with_batch_statistics(x, gamma, beta, c.in[3], c.in[4])
            : with_moving_statistics(x, gamma, beta, cast(c.in[3], precise), cast(c.in[4], precise));
    if (form == Form::with_relu) results[0] = call("relu", {results[0]});
    return results;
  }

  Values with_batch_statistics(const Value& x, const Value& gamma, const Value& beta,
                               const Value& moving_mean, const Value& moving_var) const {
    const int channel_axis = x.shape().axis(axis);
    const Dims batch_axes = other_axes(x.rank(), {channel_axis});
    const Dims order = join(batch_axes, {channel_axis});
    const Value scale = fix_gamma ? full(x.graph(), gamma.shape(), gamma.dtype(), 1) : gamma;
    const Value rows = transpose(x, order);
    const Values measured = call_all("_internal_measure_channels", {rows, moving_mean, moving_var},
                                     {{"eps", eps}, {"momentum", momentum}, {"ndev", devices}});
    const Value y = call("_internal_normalize_channels", {rows, scale, measured[0], measured[1], beta});
    Values results = {transpose(y, inverse_order(order)), measured[0], measured[1]};
    if (output_mean_var && gives_variance()) {
      const Value wide = as_floating(x);
      results[2] =
          batch_axes.empty() ? zeros_like(wide) : call_all("moments", {wide}, {{"axes", batch_axes}})[1];
    }
    return results;
  }

  Values with_moving_statistics(const Value& x, const Value& gamma, const Value& beta, const Value& mean,
                                const Value& variance) const {
    const int channel_axis = normalize_axis(axis, x.rank());
    const Value inverse_deviation = rsqrt(stop_gradient(variance) + eps);
    const Value scale = fix_gamma ? inverse_deviation : gamma * inverse_deviation;
    const Value shift = beta - stop_gradient(mean) * scale;
    const Value y =
        call(has_16_bits(x) ? "_internal_mixed_scale_shift" : "_internal_scale_shift",
             {x, along_axis(scale, channel_axis, x.rank()), along_axis(shift, channel_axis, x.rank())});
    return {y, stop_gradient(mean), gives_variance() ? stop_gradient(variance) : inverse_deviation};
  }
};

const Family family([] {
  using Form = BatchNorm::Form;
  declare<BatchNorm>(
      "BatchNorm",
      "Normalises each channel, then scales it by gamma and shifts it by beta. Training uses the statistics "
      "of the batch and, if those are finite, updates the moving ones; inference uses the moving ones.")
      .aliases({"_npx_batch_norm"});
  declare("_contrib_BatchNormWithReLU", "BatchNorm followed by relu.", BatchNorm{Form::with_relu});
  declare("BatchNorm_v1", "An older form of BatchNorm.", BatchNorm{Form::old});
  declare("_contrib_SyncBatchNorm", "BatchNorm. The statistics are those of the batch on this device.",
          BatchNorm{Form::synchronized});
  declare("_internal_mixed_scale_shift", "`data * scale + shift`, for 16-bit data.",
          MixedElementwise{"_internal_scale_shift"})
      .inputs({"data", "scale", "shift"})
      .elementwise();
});

}  // namespace
}  // namespace mx
