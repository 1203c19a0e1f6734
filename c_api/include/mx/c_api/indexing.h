/** \file
 * NumPy's square brackets on arrays. libmx only.
 *
 * The message for a key that does not fit starts with "IndexError: ", and that for a value that does
 * not fit with "ValueError: ". While recording, gradients flow through both functions. */
#ifndef MX_C_API_INDEXING_H
#define MX_C_API_INDEXING_H

#include "mx/c_api/base.h"

#ifdef __cplusplus
extern "C" {
#endif

enum MXIndexKind {
  /** `begin` is the index; a negative one counts from the end. */
  MX_INDEX_INTEGER = 0,
  /** Python's begin:end:step. For a bound that is left out, give INT64_MIN or INT64_MAX. */
  MX_INDEX_SLICE = 1,
  MX_INDEX_NEW_AXIS = 2,
  MX_INDEX_ELLIPSIS = 3,
  /** `array` is a mask or holds indices, as its MXMeaning says. The call waits for its values. */
  MX_INDEX_ARRAY = 4
};

/** What an array is as an index. Operators pass it on to their results. */
enum MXMeaning {
  /** Indices, but an error if they could as well be a mask: all 0 or 1, and as many as the axis is long. */
  MX_MEANING_UNKNOWN = 0,
  /** Bools, and the results of comparisons in any dtype. It must hold only 0 and 1. */
  MX_MEANING_MASK = 1,
  /** int32, int64, and positions such as those of argmax in any dtype. They must be whole. */
  MX_MEANING_INTEGERS = 2
};

/** One item of a key. Members that its kind does not use are ignored. */
struct MXIndexItem {
  int kind; /**< An MXIndexKind. */
  int64_t begin;
  int64_t end;
  int64_t step;
  NDArrayHandle array;
};

/** libmx only. `handle[items]`: a view if no item is an array and the elements are adjacent, otherwise a
 * copy. In the classic shape mode, a single element has shape (1). */
MX_API int MXNDArrayIndex(NDArrayHandle handle, int num_items, const struct MXIndexItem* items,
                          NDArrayHandle* out);

/** libmx only. `handle[items] = value`, broadcasting and converting `value`. Of equal indices the last
 * counts. */
MX_API int MXNDArraySetIndex(NDArrayHandle handle, int num_items, const struct MXIndexItem* items,
                             NDArrayHandle value);

/** libmx only. An MXMeaning. */
MX_API int MXNDArrayGetMeaning(NDArrayHandle handle, int* out);

/** libmx only. Says what the values stand for that were last written, as when integers were copied in as
 * floats. */
MX_API int MXNDArraySetMeaning(NDArrayHandle handle, int meaning);

#ifdef __cplusplus
}
#endif
#endif
