#include "frame.h"
#include "mx/common/error.h"

namespace mx::plugin {
namespace {

/// Inference by the number of a port, inputs first.
class PortInference {
 public:
  explicit PortInference(Inference& io) : io_(io), inputs_(io.input_count()) {}

  const Shape& shape(int port) const {
    return port < inputs_ ? io_.partial_input(port) : io_.partial_output(port - inputs_);
  }
  DType dtype(int port) const { return port < inputs_ ? io_.dtype(port) : io_.output_dtype(port - inputs_); }
  void set(int port, const Shape& shape) const {
    port < inputs_ ? io_.expect_input(port, shape) : io_.set_output(port - inputs_, shape);
  }
  void set(int port, DType dtype) const {
    port < inputs_ ? io_.expect_dtype(port, dtype) : io_.set_output_dtype(port - inputs_, dtype);
  }

 private:
  Inference& io_;
  int inputs_;
};

class InferenceFrame final : public Frame {
 public:
  InferenceFrame(const Settings& given, PortInference ports) : Frame(given), ports_(ports) {
    // Copies, since the plugin may read a shape after it has set it.
    for (int port = 0; port < std::ssize(description.all_ports); ++port) shapes_.push_back(ports.shape(port));
    for (int port = 0; port < std::ssize(shapes_); ++port) add(shapes_[port], ports.dtype(port));
  }

  void set_shape(int64_t id, const Shape& shape) override { ports_.set(port_of(id), shape); }
  void set_dtype(int64_t id, DType dtype) override { ports_.set(port_of(id), dtype); }

 private:
  int port_of(int64_t id) const {
    require(id >= 0 && id < std::ssize(shapes_), "it sets a tensor that is none of its inputs and outputs");
    return static_cast<int>(id);
  }

  PortInference ports_;
  SmallVector<Shape> shapes_;
};

class PluginOperator final : public ArrayOperator {
 public:
  explicit PluginOperator(const Description& description)
      : description_(description), parsed_(description.defaults) {}

  Abilities abilities() const override {
    return {.kernel = true, .gradient = description_.raw.gradient != nullptr || description_.has_backward()};
  }

  void infer(Inference& io) const override {
    if (description_.runs_on_arrays()) infer_state_shape(io);
    const PortInference ports(io);
    if (description_.raw.infer_shape == nullptr) {
      io.same_shape();
      for (int output = 1; output < description_.raw.num_outputs; ++output)
        io.set_output(output, io.partial_output(0));
    } else if (io.input_count() == 0 || ports.shape(0).is_known()) {
      InferenceFrame(*settings_, ports).run(description_.raw.infer_shape);
    }
  }

  void infer_dtypes(Inference& io) const override {
    const PortInference ports(io);
    const int count = static_cast<int>(description_.all_ports.size());
    if (description_.runs_on_arrays()) ports.set(count, DType::int64);
    const auto is_shared = [&](int port) { return description_.all_ports[port].dtype == nullptr; };
    DType shared = DType::unknown;
    for (int port = 0; port < count && shared == DType::unknown; ++port) {
      if (is_shared(port)) shared = ports.dtype(port);
    }
    for (int port = 0; port < count; ++port)
      ports.set(port, is_shared(port) ? shared : description_.fixed_dtypes[port]);
    if (description_.raw.infer_dtype != nullptr && (io.input_count() == 0 || io.dtype(0) != DType::unknown))
      InferenceFrame(*settings_, ports).run(description_.raw.infer_dtype);
    if (const DType leading = ports.dtype(description_.leading_port); leading != DType::unknown)
      description_.kernel_for(leading);
  }

  void run(const KernelCall& call) const override {
    Frame frame(*settings_, call.is_training);
    if (traits().is_random) frame.random = call.random;
    for (const View& input : call.in) frame.add(input.shape, input.dtype, input.data);
    for (const View& output : call.out) frame.add(output.shape, output.dtype, output.data);
    frame.run(description_.kernel_for(frame.leading_dtype()).forward);
  }

  Values gradient(const Grad& g) const override {
    if (description_.raw.gradient != nullptr) return build_gradient(*settings_, g);
    if (description_.runs_on_arrays()) return ArrayOperator::gradient(g);
    return BackwardLayout::apply(description_.backward, g, backward_needs());
  }

  BackwardNeeds backward_needs() const override { return description_.backward_needs(); }

  std::shared_ptr<OperatorState> make_state(const ArrayCall& call) const override {
    return make_plugin_state(settings_, call);
  }

 private:
  void fields(Fields& f) override { description_.fields(f, parsed_); }
  void validate() override { settings_ = std::make_shared<const Settings>(description_, std::move(parsed_)); }
  bool ports(Ports& p) const override {
    description_.ports(p);
    if (description_.runs_on_arrays()) add_state_port(p);
    return true;
  }

  const Description& description_;
  std::vector<Setting> parsed_;
  std::shared_ptr<const Settings> settings_;
};

/// The backward kernel of an operator without state.
class PluginBackward final : public Operator {
 public:
  explicit PluginBackward(const Description& description)
      : description_(description), parsed_(description.defaults) {}

  void infer(Inference& io) const override { layout_.infer(io); }
  void infer_dtypes(Inference& /*io*/) const override {}

  void run(const KernelCall& call) const override {
    Frame frame(*settings_, call.is_training);
    const auto add = [&](const std::vector<BackwardLayout::Slot>& slots, std::span<const View> views) {
      for (const auto& [type, position] : slots)
        frame.add(type.shape, type.dtype, position < 0 ? nullptr : views[position].data);
    };
    add(layout_.inputs, call.in);
    add(layout_.outputs, call.in);
    add(layout_.out_grads, call.in);
    add(layout_.in_grads, call.out);
    frame.run(description_.kernel_for(frame.leading_dtype()).backward);
  }

 private:
  void fields(Fields& f) override { description_.fields(f, parsed_); }
  void validate() override {
    settings_.emplace(description_, std::move(parsed_));
    layout_ = BackwardLayout(attributes());
  }
  bool ports(Ports& p) const override {
    layout_.ports(p);
    return true;
  }

  const Description& description_;
  std::vector<Setting> parsed_;
  std::optional<Settings> settings_;
  BackwardLayout layout_;
};

}  // namespace

void define_operators(Description& description) {
  const bool is_heavy = description.has(MX_PLUGIN_HEAVY);
  description.forward = {.name = description.raw.name,
                         .doc = description.raw.doc,
                         .traits = {.is_random = description.has(MX_PLUGIN_RANDOM),
                                    .is_heavy = is_heavy,
                                    .reads_values = description.runs_on_arrays()},
                         .make_default = [&] { return std::make_unique<PluginOperator>(description); }};
  description.backward = {.name = text("_backward_", description.raw.name),
                          .traits = {.is_heavy = is_heavy},
                          .make_default = [&] { return std::make_unique<PluginBackward>(description); }};
}

}  // namespace mx::plugin
