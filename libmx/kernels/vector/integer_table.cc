#include "integer_products.h"
#include "integer_store.h"
#include "integer_winograd.h"
#if defined(MX_HAS_SHORT_SUMS)
#include "short_sums.h"
#endif

namespace mx {

extern const IntegerKernels MX_KERNEL_TABLE = {
    .lanes = lanes,
    .panel = word_panel_vectors * lanes,
    .word_terms = word_terms,
#if defined(__ARM_FEATURE_DOTPROD)
    .has_signed_left = true,
#endif
    .stage = stage,
#if defined(MX_HAS_SHORT_SUMS)
    .multiply = multiply_with_short_sums,
#else
    .multiply = multiply_words<ByteProducts>,
#endif
    .multiply_by_channel = multiply_by_channel,
    .store = store_sums,
#if !defined(MX_HAS_BYTE_PRODUCTS)
    .winograd = {{transform_patch<2>, transform_tiles<2>}, {transform_patch<4>, transform_tiles<4>}},
    .multiply_shorts = multiply_words<ShortProducts>,
#endif
#if defined(MX_HAS_SHORT_SUMS)
    .split_words = split_words,
    .share_with_excess = share_with_excess,
    .take_excess = take_excess,
    .add_excess = add_excess,
#endif
};

}  // namespace mx
