#include "integer_products.h"
#include "integer_store.h"

namespace mx {

extern const IntegerKernels MX_KERNEL_TABLE = {
    .lanes = lanes,
    .panel = word_panel_vectors * lanes,
    .word_terms = word_terms,
#if defined(__ARM_FEATURE_DOTPROD)
    .has_signed_left = true,
#endif
    .stage = stage,
    .multiply = multiply_words<word_terms>,
    .multiply_by_channel = multiply_by_channel,
    .store = store_sums,
#if !defined(MX_HAS_BYTE_PRODUCTS)
    .winograd = {.multiply = multiply_words<4>, .patch = transform_patch, .tiles = transform_tiles},
#endif
};

}  // namespace mx
