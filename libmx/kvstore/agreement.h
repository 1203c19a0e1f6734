#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

/// \file
/// Ranks tell each other which operations they are ready for. From the same lists, each then derives the
/// same plan, so collectives start in one order everywhere, however the ranks' tasks were timed.

namespace mx::kvstore {

/// What identifies an operation on all ranks.
struct Label {
  std::string name;
  std::string details;  ///< It fails if these differ between the ranks.
  int64_t priority = 0;
};

struct Offer {
  enum class State : uint8_t {
    ready,
    failed,    ///< Its input could not be computed.
    blocking,  ///< The rank does nothing else until this is done.
    leaving,   ///< Like `blocking`, but it waits on while the operations of others fail.
  };

  Label label;
  State state = State::ready;
};
using Offers = std::vector<Offer>;

std::string to_bytes(const Offers& offers);
Offers offers_from(const std::string& bytes);

struct Decision {
  size_t offer;       ///< An index into this rank's offers.
  std::string error;  ///< Empty if the operation is to run.
};

/// What `rank` must do now, in order: the operations that all ranks offer, and those that can never run.
std::vector<Decision> decide(std::span<const Offers> by_rank, int rank);

}  // namespace mx::kvstore
