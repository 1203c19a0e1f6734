#include "agreement.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

#include "mx/common/text.h"

namespace mx::kvstore {
namespace {

using State = Offer::State;

std::string find_conflict(std::span<const Offers> by_rank, std::span<const size_t> indices) {
  const Label& first = by_rank[0][indices[0]].label;
  for (size_t rank = 0; rank < by_rank.size(); ++rank) {
    const Offer& offer = by_rank[rank][indices[rank]];
    if (offer.state == State::failed)
      return text(first.name, ": rank ", rank, " failed to compute its array");
    if (offer.label.details != first.details)
      return text(first.name, ": rank 0 has ", first.details, ", but rank ", rank, " has ",
                  offer.label.details);
  }
  return "";
}

// With nothing in common, a rank that is blocked will never offer what the others wait for.
std::vector<Decision> find_hopeless(std::span<const Offers> by_rank, int rank) {
  const auto is_blocked = [](const Offers& offers) { return offers[0].state >= State::blocking; };
  if (std::ranges::none_of(by_rank, is_blocked)) return {};
  const auto other = std::ranges::find_if(
      by_rank, [&](const Offers& offers) { return offers[0].label.name != by_rank[rank][0].label.name; });
  if (other == by_rank.end()) return {};
  std::vector<Decision> decisions;
  for (size_t index = 0; index < by_rank[rank].size(); ++index) {
    const Offer& offer = by_rank[rank][index];
    if (offer.state == State::leaving) continue;
    decisions.push_back(
        {index, text("rank ", rank, " is at ", offer.label.name, ", but rank ", other - by_rank.begin(),
                     " is at ", other->front().label.name, "; all ranks must make the same calls")});
  }
  return decisions;
}

}  // namespace

std::string to_bytes(const Offers& offers) {
  std::string bytes;
  for (const auto& [label, state] : offers) {
    std::ostringstream texts;
    texts << std::quoted(label.name) << std::quoted(label.details);
    bytes += text(texts.str(), label.priority, " ", static_cast<int>(state), "\n");
  }
  return bytes;
}

Offers offers_from(const std::string& bytes) {
  Offers offers;
  std::istringstream stream(bytes);
  Label label;
  int state = 0;
  while (stream >> std::quoted(label.name) >> std::quoted(label.details) >> label.priority >> state)
    offers.push_back({label, static_cast<State>(state)});
  return offers;
}

std::vector<Decision> decide(std::span<const Offers> by_rank, int rank) {
  std::map<std::string_view, std::vector<size_t>> places;
  for (size_t offering = 0; offering < by_rank.size(); ++offering) {
    for (size_t index = 0; index < by_rank[offering].size(); ++index) {
      const Label& label = by_rank[offering][index].label;
      std::vector<size_t>& indices = places[label.name];
      if (indices.size() == offering) indices.push_back(index);
    }
  }
  std::vector<std::span<const size_t>> common;
  for (const auto& [name, indices] : places) {
    if (indices.size() == by_rank.size()) common.emplace_back(indices);
  }
  if (common.empty()) return find_hopeless(by_rank, rank);

  std::ranges::stable_sort(common, std::greater(), [&](std::span<const size_t> indices) {
    return by_rank[0][indices[0]].label.priority;
  });
  std::vector<Decision> decisions;
  decisions.reserve(common.size());
  for (const std::span<const size_t> indices : common)
    decisions.push_back({indices[rank], find_conflict(by_rank, indices)});
  return decisions;
}

}  // namespace mx::kvstore
