#pragma once

#include <limits>
#include <type_traits>
#include <vector>

#include "mx/common/error.h"
#include "mx/common/parallel.h"
#include "mx/graph/kernel_call.h"
#include "mx/kernels/blas.h"

namespace mx {

/// A Fortran routine of BLAS or LAPACK for float or double. It reads matrices by columns, so it
/// sees the transpose of each of ours.
template <class T>
class Fortran {
 public:
  /// `name` is without the letter for the type, as in "potrf".
  explicit Fortran(const char* name)
      : routine_(blas_routine(text(sizeof(T) == 4 ? "s" : "d", name, "_").c_str())) {}

  /// Pointers are passed as they are, and other arguments by address.
  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    static_assert((!std::is_same_v<Arguments, int64_t> && ...), "Fortran's integers are int");
    // Fortran expects the length of each character argument at the end; none has more than four.
    using Routine = void (*)(decltype(address_of(arguments))..., size_t, size_t, size_t, size_t);
    const BlasTurn turn;
    reinterpret_cast<Routine>(routine_)(address_of(arguments)..., 1, 1, 1, 1);
  }

  /// Adds LAPACK's last argument, and returns what it says: zero for success.
  template <class... Arguments>
  int status(Arguments... arguments) const {
    int info = 0;
    (*this)(arguments..., &info);
    return info;
  }

  /// The same, also adding a workspace and its size before that.
  template <class... Arguments>
  int with_workspace(Arguments... arguments) const {
    T wanted = 0;
    status(arguments..., &wanted, -1);
    std::vector<T> workspace(workspace_size(wanted));
    return status(arguments..., workspace.data(), static_cast<int>(workspace.size()));
  }

  /// LAPACK reports the size that it wants as a `T`, which may have been rounded down.
  static int workspace_size(T wanted) {
    const double size = (wanted * (1 + 1e-6)) + 1;
    require(size > 0 && size < std::numeric_limits<int>::max(), "the matrix is too large for LAPACK");
    return static_cast<int>(size);
  }

 private:
  template <class Argument>
  static const void* address_of(const Argument& argument) {
    if constexpr (std::is_pointer_v<Argument>) {
      return argument;
    } else {
      return &argument;
    }
  }

  void* routine_;
};

/// The matrices in the last two axes of an array.
template <class T>
struct Matrices {
  explicit Matrices(const View& view)
      : data(view.as<T>()),
        count(view.shape.product(0, view.shape.rank() - 2)),
        rows(side(view.shape[view.shape.rank() - 2])),
        columns(side(view.shape.back())) {}

  static int side(int64_t size) {
    require(size <= std::numeric_limits<int>::max(), "a matrix side of ", size,
            " is more than LAPACK allows");
    return static_cast<int>(size);
  }

  int64_t elements() const { return int64_t{rows} * columns; }
  T* operator[](int64_t index) const { return data + (index * elements()); }

  /// Copies matrix `index` to `target`, which it returns.
  T* copy_to(int64_t index, T* target) const {
    std::copy_n((*this)[index], elements(), target);
    return target;
  }

  /// Calls `body(index)` for each matrix, side by side, unless they are empty.
  template <class Body>
  void for_each(const Body& body) const {
    if (elements() > 0) parallel_each(count, 100 + (elements() * rows), body);
  }

  T* data;
  int64_t count;
  int rows;
  int columns;
};

}  // namespace mx
