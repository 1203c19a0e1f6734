#pragma once

namespace mx {

/// The address of a BLAS or LAPACK routine, such as "cblas_dgemm" or "dpotrf_", to be called inside a
/// BlasTurn. OpenBLAS is loaded on first use and runs on the calling thread alone. Its integers have 32 bits.
void* blas_routine(const char* name);

/// Waits until OpenBLAS can serve one more caller. It has a limit on those, and needs a buffer for each; if
/// it cannot get one, it ends the process.
class BlasTurn {
 public:
  BlasTurn();
  ~BlasTurn();
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;
};

}  // namespace mx
