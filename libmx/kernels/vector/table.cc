#include "by_column.h"
#include "large_pixels.h"
#include "narrow_groups.h"
#include "product.h"
#include "rearrange.h"
#include "softmax.h"
#include "sparse_product.h"
#include "strips.h"
#include "winograd.h"

namespace mx {

// The build names the table after the instruction set that it compiles this file for.
extern const VectorKernels MX_KERNEL_TABLE = {
    .lanes = lanes,
    .panel = panel_vectors * lanes,
    .multiply = multiply<FloatArithmetic>,
    .multiply_by_column = multiply_by_column,
    .group_kernel = group_kernel<>,
    .strip_kernel = strip_kernel,
    .maximum_by_column = maximum_by_column,
    .sum_by_column = sum_by_column,
    .dot_rows = dot_rows,
    .combine_rows = combine_rows,
    .transpose = transpose,
    .pack_right = pack_rows<panel_vectors * lanes, lanes>,
    .pack_left = pack_rows<left_panel, left_panel>,
    .softmax_rows = softmax_rows,
    .winograd = {.large_in_patch = large_pixels<6>,
                 .large_in_tile = large_pixels<4>,
                 .patch = winograd::from_pixels<6, winograd::of_patch>,
                 .weights = winograd::weights,
                 .multiply_few_tiles = registers >= 32 ? winograd::multiply_few_tiles : nullptr,
                 .tile = winograd::tile,
                 .tile_adjoint = winograd::from_pixels<4, winograd::of_tile>,
                 .weights_adjoint = winograd::weights_adjoint},
    .sparse = sparse_kernels};

}  // namespace mx
