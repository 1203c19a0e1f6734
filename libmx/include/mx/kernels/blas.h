#pragma once

namespace mx {

/// The address of a BLAS or LAPACK routine, such as "cblas_dgemm" or "dpotrf_". OpenBLAS is
/// loaded on first use and runs on the calling thread alone. Its integers have 32 bits.
void* blas_routine(const char* name);

}  // namespace mx
