#include "onednn_convolution.h"

#include "mx/common/error.h"

#if MX_WITH_ONEDNN

#include <dnnl.hpp>

#include "mx/common/lru_cache.h"
#include "mx/common/parallel.h"
#include "mx/kernels/onednn.h"
#include "mx/resource/scratch.h"
#include "openmp_threads.h"

namespace mx {
namespace {

using Layout = dnnl::memory::desc;
using Sizes = dnnl::memory::dims;
using Arguments = std::unordered_map<int, dnnl::memory>;

constexpr auto float32 = dnnl::memory::data_type::f32;

enum class Direction : uint8_t { inference, to_data, to_weight };

const dnnl::engine& cpu_engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

Sizes sizes_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

// oneDNN lists the channels second, wherever they lie in memory.
Layout images_layout(const SlidingWindow& window, int64_t channels, int64_t WindowAxis::* size) {
  using Tag = dnnl::memory::format_tag;
  constexpr std::array tags = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
  return {sizes_of(join({window.batch, channels}, window.along_axes(size))), float32, tags[window.rank - 1]};
}

Layout plain_weight_layout(const ConvolutionGeometry& geometry) {
  Shape shape = {geometry.filters / geometry.groups, geometry.channels / geometry.groups};
  if (geometry.groups > 1) shape.insert_at(0, geometry.groups);
  shape = join(shape, geometry.window.along_axes(&WindowAxis::kernel));
  return {sizes_of(shape), float32, sizes_of(shape.strides())};
}

int64_t pad_after(const WindowAxis& axis) {
  return axis.first_input(axis.output - 1) + axis.extent() - axis.input;
}

// Scratch space comes from the pool: with its own, a primitive could not serve several threads.
dnnl::primitive_attr attributes_for(const PackedConvolution& use) {
  using Kind = Activation::Kind;
  dnnl::post_ops steps;
  if (use.has_residual) steps.append_sum();
  const Activation& activation = use.activation;
  switch (activation.kind) {
    case Kind::none: break;
    case Kind::relu: steps.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0); break;
    case Kind::leaky_relu: steps.append_eltwise(dnnl::algorithm::eltwise_relu, activation.alpha, 0); break;
    case Kind::clip:
      steps.append_eltwise(dnnl::algorithm::eltwise_clip, activation.alpha, activation.beta);
      break;
    case Kind::sigmoid: steps.append_eltwise(dnnl::algorithm::eltwise_logistic, 0, 0); break;
    case Kind::tanh: steps.append_eltwise(dnnl::algorithm::eltwise_tanh, 0, 0); break;
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::memory wrap(const Layout& layout, const void* data) {
  return {layout, cpu_engine(), const_cast<void*>(data)};
}

/// A generated kernel with the scratch space and the threads that it was made for.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const dnnl::primitive_desc_base& description, int threads)
      : primitive_(description.get()), scratch_(description.scratchpad_desc()), threads_(threads) {}

  void run(Arguments arguments) const {
    const OpenMpThreads threads(threads_);
    const Scratch<char> scratch(static_cast<int64_t>(scratch_.get_size()));
    arguments.emplace(DNNL_ARG_SCRATCHPAD, wrap(scratch_, scratch.data()));
    dnnl::stream stream(cpu_engine());
    primitive_.execute(stream, arguments);
    stream.wait();
  }

 private:
  dnnl::primitive primitive_;
  Layout scratch_;
  int threads_ = 1;
};

/// One direction of one convolution, and the rearrangement of weights that it needs.
class Plan {
 public:
  Plan(const PackedConvolution& use, Direction direction)
      : data(images_layout(use.geometry.window, use.geometry.channels, &WindowAxis::input)),
        output(images_layout(use.geometry.window, use.geometry.filters, &WindowAxis::output)),
        plain_weight_(plain_weight_layout(use.geometry)),
        direction_(direction) {
    const OpenMpThreads threads(use.threads);
    if (use.has_bias) bias = Layout({use.geometry.filters}, float32, dnnl::memory::format_tag::a);
    const dnnl::primitive_desc description = describe(use);
    weight =
        direction == Direction::to_weight ? description.diff_weights_desc(0) : description.weights_desc(0);
    kernel = Kernel(description, use.threads);
    const auto [from, to] = reorder_layouts();
    reorder_ = Kernel(dnnl::reorder::primitive_desc(cpu_engine(), from, cpu_engine(), to, attributes_for({})),
                      use.threads);
  }

  int64_t packed_elements() const { return ceil_div(static_cast<int64_t>(weight.get_size()), sizeof(float)); }

  /// Plain weights to packed ones; for their gradient, the other way.
  void reorder(const float* source, float* target) const {
    const auto [from, to] = reorder_layouts();
    reorder_.run({{DNNL_ARG_FROM, wrap(from, source)}, {DNNL_ARG_TO, wrap(to, target)}});
  }

  Layout data;
  Layout output;
  Layout weight;
  Layout bias;
  Kernel kernel;

 private:
  std::pair<const Layout&, const Layout&> reorder_layouts() const {
    if (direction_ == Direction::to_weight) return {weight, plain_weight_};
    return {plain_weight_, weight};
  }

  dnnl::primitive_desc describe(const PackedConvolution& use) const {
    const SlidingWindow& window = use.geometry.window;
    const Sizes strides = sizes_of(window.along_axes(&WindowAxis::stride));
    const Sizes before = sizes_of(window.along_axes(&WindowAxis::pad));
    Sizes gaps;
    Sizes after;
    for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) {
      gaps.push_back(axis.dilation - 1);
      after.push_back(std::max<int64_t>(0, pad_after(axis)));
    }
    constexpr auto direct = dnnl::algorithm::convolution_direct;
    const Layout best(plain_weight_.get_dims(), float32, dnnl::memory::format_tag::any);
    const dnnl::primitive_attr attributes = attributes_for(use);
    const auto kind = direction_ == Direction::inference ? dnnl::prop_kind::forward_inference
                                                         : dnnl::prop_kind::forward_training;
    dnnl::convolution_forward::primitive_desc forward(cpu_engine(), kind, direct, data, best, bias, output,
                                                      strides, gaps, before, after, attributes);
    if (direction_ == Direction::inference) return forward;
    if (direction_ == Direction::to_data) {
      return dnnl::convolution_backward_data::primitive_desc(
          cpu_engine(), direct, data, best, output, strides, gaps, before, after, forward, attributes);
    }
    return dnnl::convolution_backward_weights::primitive_desc(
        cpu_engine(), direct, data, best, output, strides, gaps, before, after, forward, attributes);
  }

  Layout plain_weight_;
  Direction direction_;
  Kernel reorder_;
};

std::shared_ptr<const Plan> plan_for(const PackedConvolution& use, Direction direction) {
  static auto* const cache =
      new LruCache<std::pair<PackedConvolution, Direction>, std::shared_ptr<const Plan>>(1024);
  return cache->get({use, direction}, [&] { return std::make_shared<const Plan>(use, direction); });
}

PackedConvolution plain_use(const ConvolutionGeometry& geometry, bool has_bias = false) {
  return {.geometry = geometry, .has_bias = has_bias, .threads = available_threads()};
}

}  // namespace

bool PackedConvolution::is_available(const ConvolutionGeometry& geometry) {
  const SlidingWindow& window = geometry.window;
  // oneDNN's kernels count in 32 bits, and assume that every window touches the image.
  const auto is_regular = [](const WindowAxis& axis) {
    return axis.pad < axis.extent() && pad_after(axis) < axis.extent() && pad_after(axis) > -axis.stride &&
           axis.dilation <= axis.input;
  };
  const auto is_modest = [](int64_t a, int64_t b) { return a > 0 && b > 0 && a < (int64_t{1} << 29) / b; };
  return uses_onednn() && window.batch > 0 && std::ranges::all_of(window.axes, is_regular) &&
         is_modest(window.input_pixels() / window.batch, geometry.channels) &&
         is_modest(window.output_pixels() / window.batch, geometry.filters) &&
         is_modest(geometry.channels / geometry.groups * window.taps(), geometry.filters);
}

int64_t PackedConvolution::packed_elements() const {
  return plan_for(*this, Direction::inference)->packed_elements();
}

void PackedConvolution::pack(const float* weight, float* packed) const {
  plan_for(*this, Direction::inference)->reorder(weight, packed);
}

void PackedConvolution::run(const float* data, const float* packed, const float* bias, float* output) const {
  const auto plan = plan_for(*this, Direction::inference);
  Arguments arguments = {{DNNL_ARG_SRC, wrap(plan->data, data)},
                         {DNNL_ARG_WEIGHTS, wrap(plan->weight, packed)},
                         {DNNL_ARG_DST, wrap(plan->output, output)}};
  if (has_bias) arguments.emplace(DNNL_ARG_BIAS, wrap(plan->bias, bias));
  plan->kernel.run(std::move(arguments));
}

void onednn::convolve(const ConvolutionGeometry& geometry, const float* data, const float* weight,
                      const float* bias, float* output) {
  const PackedConvolution use = plain_use(geometry, bias != nullptr);
  const Scratch<float> packed(use.packed_elements());
  use.pack(weight, packed.data());
  use.run(data, packed.data(), bias, output);
}

void onednn::convolve_to_data(const ConvolutionGeometry& geometry, const float* output, const float* weight,
                              float* data) {
  const auto plan = plan_for(plain_use(geometry), Direction::to_data);
  const Scratch<float> packed(plan->packed_elements());
  plan->reorder(weight, packed.data());
  plan->kernel.run({{DNNL_ARG_DIFF_DST, wrap(plan->output, output)},
                    {DNNL_ARG_WEIGHTS, wrap(plan->weight, packed.data())},
                    {DNNL_ARG_DIFF_SRC, wrap(plan->data, data)}});
}

void onednn::convolve_to_weight(const ConvolutionGeometry& geometry, const float* data, const float* output,
                                float* weight) {
  const auto plan = plan_for(plain_use(geometry), Direction::to_weight);
  const Scratch<float> packed(plan->packed_elements());
  plan->kernel.run({{DNNL_ARG_SRC, wrap(plan->data, data)},
                    {DNNL_ARG_DIFF_DST, wrap(plan->output, output)},
                    {DNNL_ARG_DIFF_WEIGHTS, wrap(plan->weight, packed.data())}});
  plan->reorder(packed.data(), weight);
}

}  // namespace mx

#else

namespace mx {
namespace {

[[noreturn]] void fail_without_onednn() { fail("this build of libmx has no oneDNN"); }

}  // namespace

bool PackedConvolution::is_available(const ConvolutionGeometry& /*geometry*/) { return false; }
int64_t PackedConvolution::packed_elements() const { fail_without_onednn(); }
void PackedConvolution::pack(const float* /*weight*/, float* /*packed*/) const { fail_without_onednn(); }
void PackedConvolution::run(const float* /*data*/, const float* /*packed*/, const float* /*bias*/,
                            float* /*output*/) const {
  fail_without_onednn();
}

}  // namespace mx

#endif
