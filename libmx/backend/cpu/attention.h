#pragma once

#include "mx/graph/graph.h"

namespace mx {

/// A batch of matrix products, steps that work on each row of those scores by itself, and a second product.
/// A block of rows can go through all of them alone, so the scores never exist as a whole.
struct AttentionChain {
  /// One step. Its other inputs are the next operands.
  struct Link {
    OperatorRef op;
    size_t chained;  ///< The input that gets the result so far, or at first the queries.
  };

  /// An input from outside, as a stack of matrices, or of vectors for the lengths of softmax.
  struct Operand {
    Shape stack;    ///< It broadcasts to `batch`.
    Shape batch;    ///< The axes that number the matrices of its step.
    Shape matrix;   ///< The remaining axes.
    bool has_rows;  ///< Whether the first of those has an entry for each query.
  };

  std::vector<Link> links;
  std::vector<Operand> operands;
  Shape result;
};

/// Runs `chain` as one step, which has a gradient.
Value attend_in_blocks(const AttentionChain& chain, const Values& operands);

}  // namespace mx
