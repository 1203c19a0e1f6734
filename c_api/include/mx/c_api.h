/** \file
 * The C ABI of libmx, binary compatible with that of MXNet 1.9.1. Additions are marked "libmx only".
 *
 * - A function returns 0, or -1 with a message for MXGetLastError. The library stays usable.
 *   The few with another return type say how they fail.
 * - Every handle that comes back, in a list or through a callback too, is new, and the caller frees it.
 *   Freeing NULL does nothing. Any thread may free a handle.
 * - Strings and lists that come back belong to the library. They stay valid until the same thread
 *   calls the same function, or another form of it, again.
 * - Any thread may make calls, and threads may share arrays.
 */
#ifndef MX_C_API_H
#define MX_C_API_H

#include "mx/c_api/autograd.h"
#include "mx/c_api/custom.h"
#include "mx/c_api/dlpack.h"
#include "mx/c_api/engine.h"
#include "mx/c_api/executor.h"
#include "mx/c_api/files.h"
#include "mx/c_api/functions.h"
#include "mx/c_api/indexing.h"
#include "mx/c_api/io.h"
#include "mx/c_api/kvstore.h"
#include "mx/c_api/model.h"
#include "mx/c_api/ndarray.h"
#include "mx/c_api/operator.h"
#include "mx/c_api/predict.h"
#include "mx/c_api/profiler.h"
#include "mx/c_api/rewriting.h"
#include "mx/c_api/runtime.h"
#include "mx/c_api/sharing.h"
#include "mx/c_api/sparse.h"
#include "mx/c_api/symbol.h"
#include "mx/c_api/unsupported.h"

#endif
