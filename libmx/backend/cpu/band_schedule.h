#pragma once

#include "mx/graph/graph.h"

namespace mx {

/// Steps of which only the last has its result read from outside, and the order in which to work through
/// them.
///
/// Values are seen as (images..., rows, rest...), and each image is cut into bands of rows. An inner value
/// has a buffer of a few rows. A thread that goes on to the next band keeps those that it needs again.
class BandSchedule {
 public:
  struct Operand {
    TensorType type;
    int member = -1;  ///< The member that makes it, or else
    int input = -1;   ///< its place among the inputs of the whole.
  };

  struct Member {
    OperatorRef op;
    const SlidingKernel* sliding = nullptr;  ///< Null if it is elementwise. It lasts while bands are formed.
    std::optional<SlidingWindow> window;
    SmallVector<Operand> operands;
    TensorType result;
    size_t buffer_offset = 0;
  };

  struct Rows {
    int64_t begin = 0;
    int64_t end = 0;
  };

  /// `sliding` has an entry for each step of the graph.
  BandSchedule(const Graph& graph, std::span<const Step* const> steps,
               std::span<const std::optional<SlidingKernel>> sliding);

  /// The most rows that any member computes, as a share of those that it has, if threads share an image.
  double most_repetition() const;
  /// Whether bands of a useful height fit in the cache.
  bool is_roomy() const;
  /// Chooses the height of the bands, and lays out the buffers.
  void plan();

  /// The rows of an operand that a member needs for `rows` of its result.
  static Rows rows_needed(const Member& member, size_t operand, Rows rows);
  size_t row_bytes(const Member& member) const;

  std::vector<Member> members;
  ValueIds inputs;
  int axis = 1;  ///< Of the rows.
  int64_t images = 1;
  std::vector<std::vector<Rows>> bands;  ///< The rows of each member that go into each band.
  size_t buffer_bytes = 0;

 private:
  int64_t rows_of(const Member& member) const { return member.result.shape[axis]; }
  Rows part_rows(int64_t part, int64_t parts) const;
  int64_t threads_per_image() const;
  std::vector<Rows> rows_behind(Rows last) const;
  size_t bytes_for_band(int64_t band) const;
};

/// A step that runs `schedule`.
OperatorRef banded_operator(BandSchedule schedule);

}  // namespace mx
