#pragma once

#include <vector>

#include "mx/kernels/convert.h"

namespace mx {

/// Gives a kernel its operands in one dtype, and owns the temporary arrays that this takes.
class ConvertedOperands {
 public:
  explicit ConvertedOperands(DType dtype) : dtype_(dtype) {}

  /// `view` if it has the dtype, otherwise room for its elements.
  View for_output(const View& view) {
    if (view.dtype == dtype_) return view;
    return temporaries_.emplace_back(view.shape, dtype_);
  }

  View for_input(const View& view) {
    View stand_in = for_output(view);
    copy(view, stand_in);
    return stand_in;
  }

 private:
  DType dtype_;
  std::vector<ScratchView> temporaries_;
};

}  // namespace mx
