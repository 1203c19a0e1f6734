#include "mx/kernels/convolution.h"

#include "methods.h"
#include "mx/common/environment.h"
#include "mx/resource/scratch.h"
#include "packing.h"
#include "regions.h"

namespace mx {
namespace {

bool is_depthwise(const ConvolutionGeometry& geometry) {
  return geometry.groups == geometry.channels && geometry.groups == geometry.filters;
}

void pack_and_run(const PackedConvolution& convolution, const float* source, const float* weight,
                  const float* bias, float* target) {
  const Scratch<float> packed(convolution.packed_elements());
  convolution.pack(weight, packed.data());
  PreparedConvolution(convolution, convolution.source_channels())
      .run(source, packed.data(), {target, convolution.target_channels(), bias});
}

std::shared_ptr<const TermTables> tables_for(PackedConvolution convolution, int64_t source_stride) {
  if (is_winograd(convolution.method)) return nullptr;
  if (convolution.method == ConvolutionMethod::narrow_groups) {
    convolution.method = ConvolutionMethod::depthwise;
    convolution.geometry.groups = convolution.geometry.channels;
  }
  if (convolution.method == ConvolutionMethod::depthwise) convolution.geometry.window.batch = 1;
  if (convolution.method != ConvolutionMethod::bfloat16) return TermTables::of(convolution, source_stride);
  const PackedConvolution paired = bfloat16::on_pairs(convolution);
  return TermTables::of(paired, paired.geometry.channels);
}

}  // namespace

std::optional<PackedConvolution> PackedConvolution::choose(const ConvolutionGeometry& geometry,
                                                           bool is_transposed, bool allows_bfloat16) {
  const auto with = [&](ConvolutionMethod method) {
    return PackedConvolution{geometry, is_transposed, method};
  };
  if (!with(ConvolutionMethod::direct).is_possible()) return std::nullopt;
  if (geometry.groups > 1 && is_depthwise(geometry)) return with(ConvolutionMethod::depthwise);
  if (with(ConvolutionMethod::narrow_groups).can_pack()) return with(ConvolutionMethod::narrow_groups);
  const bool rounds = allows_bfloat16 && with(ConvolutionMethod::bfloat16).is_possible();
  // Winograd's method loses a little accuracy, so it must win clearly.
  const bool transforms =
      winograd::is_possible(geometry) && std::min(geometry.channels, geometry.filters) >= 8 &&
      winograd::relative_cost(geometry) < (rounds ? 0.4 : 0.85) && !is_disabled("winograd");
  if (transforms)
    return with(winograd::has_few_tiles(geometry, is_transposed) ? ConvolutionMethod::winograd_small
                                                                 : ConvolutionMethod::winograd);
  return with(rounds ? ConvolutionMethod::bfloat16 : ConvolutionMethod::direct);
}

bool PackedConvolution::can_pack() const {
  if (geometry.channels == 0 || geometry.filters == 0) return false;
  if (method == ConvolutionMethod::depthwise) return is_depthwise(geometry);
  if (method == ConvolutionMethod::narrow_groups) return narrow_groups::kernel_for(geometry) != nullptr;
  if (method == ConvolutionMethod::bfloat16)
    return has_bfloat16_products() && !is_transposed && geometry.groups == 1;
  return !is_winograd(method) || winograd::is_possible(geometry);
}

bool PackedConvolution::is_possible() const {
  if (!can_pack() || !Regions::are_modest(geometry, is_transposed)) return false;
  return method != ConvolutionMethod::winograd_small || winograd::has_few_tiles(geometry, is_transposed);
}

PreparedConvolution::PreparedConvolution(const PackedConvolution& convolution, int64_t stride)
    : PackedConvolution(convolution), source_stride(stride), tables(tables_for(convolution, stride)) {}

void PreparedConvolution::run(const float* source, const float* packed, const Destination& to) const {
  switch (method) {
    case ConvolutionMethod::direct:
      if (may_skip_zeros(*this, packed) && skipping_zeros::try_run(*this, source, packed, to)) return;
      return direct::run(*this, *tables, source, source_stride, packed, to);
    case ConvolutionMethod::depthwise: return depthwise::run(*this, source, packed, to);
    case ConvolutionMethod::narrow_groups:
      return depthwise::run_by_column(narrow_groups::kernel_for(geometry), *this, source, packed, to);
    case ConvolutionMethod::winograd_small:
    case ConvolutionMethod::winograd: return winograd::run(*this, source, source_stride, packed, to);
    case ConvolutionMethod::bfloat16: return bfloat16::run(*this, source, packed, to);
  }
}

template <class T>
void convolve(const ConvolutionGeometry& geometry, const T* data, const T* weight, const T* bias, T* output) {
  if constexpr (std::is_same_v<T, float>) {
    if (const auto packed = PackedConvolution::choose(geometry))
      return pack_and_run(*packed, data, weight, bias, output);
  }
  patches::convolve(geometry, data, weight, bias, output);
}

template <class T>
void convolve_to_data(const ConvolutionGeometry& geometry, const T* output, const T* weight, const T* bias,
                      T* data) {
  if constexpr (std::is_same_v<T, float>) {
    if (const auto packed = PackedConvolution::choose(geometry, true))
      return pack_and_run(*packed, output, weight, bias, data);
  }
  patches::convolve_to_data(geometry, output, weight, bias, data);
}

template <class T>
void convolve_to_weight(const ConvolutionGeometry& geometry, const T* data, const T* output, T* weight) {
  if constexpr (std::is_same_v<T, float>) {
    if (const auto packed = PackedConvolution::choose(geometry)) {
      switch (packed->method) {
        case ConvolutionMethod::bfloat16:
        case ConvolutionMethod::narrow_groups:
        case ConvolutionMethod::direct: return direct::convolve_to_weight(geometry, data, output, weight);
        case ConvolutionMethod::depthwise:
          return depthwise::convolve_to_weight(geometry, data, output, weight);
        case ConvolutionMethod::winograd_small:
        case ConvolutionMethod::winograd: return winograd::convolve_to_weight(geometry, data, output, weight);
      }
    }
  }
  patches::convolve_to_weight(geometry, data, output, weight);
}

template void convolve(const ConvolutionGeometry&, const float*, const float*, const float*, float*);
template void convolve(const ConvolutionGeometry&, const double*, const double*, const double*, double*);
template void convolve_to_data(const ConvolutionGeometry&, const float*, const float*, const float*, float*);
template void convolve_to_data(const ConvolutionGeometry&, const double*, const double*, const double*,
                               double*);
template void convolve_to_weight(const ConvolutionGeometry&, const float*, const float*, float*);
template void convolve_to_weight(const ConvolutionGeometry&, const double*, const double*, double*);

}  // namespace mx
