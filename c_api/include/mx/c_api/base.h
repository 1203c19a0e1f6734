/** \file
 * Handles and codes. */
#ifndef MX_C_API_BASE_H
#define MX_C_API_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MX_API __attribute__((visibility("default")))

typedef uint32_t mx_uint;
typedef uint32_t nn_uint;
typedef float mx_float;
typedef int64_t dim_t;

typedef void* NDArrayHandle;
typedef void* SymbolHandle;
typedef void* ExecutorHandle;
typedef void* CachedOpHandle;
typedef void* PredictorHandle;
typedef void* NDListHandle;
/** Two names for an entry of the operator registry, which is never freed. */
typedef void* OpHandle;
typedef void* AtomicSymbolCreator;

enum MXDType {
  MX_FLOAT32 = 0,
  MX_FLOAT64 = 1,
  MX_FLOAT16 = 2,
  MX_UINT8 = 3,
  MX_INT32 = 4,
  MX_INT8 = 5,
  MX_INT64 = 6,
  MX_BOOL = 7,
  MX_BFLOAT16 = 12
};

enum MXDeviceType { MX_CPU = 1, MX_GPU = 2, MX_CPU_PINNED = 3, MX_CPU_SHARED = 5 };

enum MXGradRequest { MX_GRAD_NULL = 0, MX_GRAD_WRITE = 1, MX_GRAD_ADD = 3 };

struct LibFeature {
  const char* name;
  bool enabled;
};

#endif
