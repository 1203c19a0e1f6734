#include "band_schedule.h"

#include <limits>
#include <numeric>

#include "mx/common/parallel.h"
#include "mx/storage/device.h"

namespace mx {
namespace {

constexpr int64_t least_band_rows = 2;

// The rest of a core's cache is for weights, and for what streams through.
size_t buffer_budget() { return core_cache_bytes() / 2; }

}  // namespace

BandSchedule::BandSchedule(const Graph& graph, std::span<const Step* const> steps,
                           std::span<const std::optional<SlidingKernel>> sliding) {
  members.reserve(steps.size());
  for (const Step* step : steps) {
    Member member{.op = step->op, .result = graph.types[step->outputs[0]]};
    if (const std::optional<SlidingKernel>& kernel = sliding[step - graph.steps.data()]) {
      member.sliding = &*kernel;
      member.window = kernel->window;
    }
    for (const ValueId input : step->inputs) {
      member.operands.push_back({graph.types[input]});
      Operand& operand = member.operands.back();
      const auto maker = std::ranges::find(steps, input, [](const Step* other) { return other->outputs[0]; });
      if (maker != steps.end()) {
        operand.member = static_cast<int>(maker - steps.begin());
      } else {
        operand.input = static_cast<int>(std::ranges::find(inputs, input) - inputs.begin());
        if (operand.input == std::ssize(inputs)) inputs.push_back(input);
      }
    }
    members.push_back(std::move(member));
  }

  const Shape& shape = members.back().result.shape;
  if (std::ranges::none_of(members, [](const Member& member) { return member.window.has_value(); })) {
    for (axis = 0; axis + 1 < shape.rank() && !is_roomy();) ++axis;
  }
  images = shape.product(0, axis);
}

int64_t BandSchedule::threads_per_image() const {
  const int64_t threads = team_size();
  return images >= 4 * threads ? 1 : std::min(rows_of(members.back()), threads / std::gcd(threads, images));
}

BandSchedule::Rows BandSchedule::rows_needed(const Member& member, size_t operand, Rows rows) {
  if (!member.window || operand > 0) return rows;
  const WindowAxis& window = member.window->axes[1];
  return {std::max<int64_t>(0, window.first_input(rows.begin)),
          std::min(window.input, window.first_input(rows.end - 1) + window.extent())};
}

size_t BandSchedule::row_bytes(const Member& member) const {
  return member.result.bytes() / member.result.shape.product(0, axis + 1);
}

BandSchedule::Rows BandSchedule::part_rows(int64_t part, int64_t parts) const {
  const int64_t rows = rows_of(members.back());
  return {rows * part / parts, rows * (part + 1) / parts};
}

// The rows of every member that go into `last`.
std::vector<BandSchedule::Rows> BandSchedule::rows_behind(Rows last) const {
  std::vector<Rows> needed(members.size(), {std::numeric_limits<int64_t>::max(), 0});
  needed.back() = last;
  for (size_t index = members.size(); index-- > 0;) {
    const Member& member = members[index];
    for (size_t operand = 0; operand < member.operands.size(); ++operand) {
      if (member.operands[operand].member < 0) continue;
      const Rows rows = rows_needed(member, operand, needed[index]);
      Rows& all = needed[member.operands[operand].member];
      all = {std::min(all.begin, rows.begin), std::max(all.end, rows.end)};
    }
  }
  return needed;
}

double BandSchedule::most_repetition() const {
  std::vector<double> shares(members.size());
  for (int64_t part = 0; part < threads_per_image(); ++part) {
    const std::vector<Rows> needed = rows_behind(part_rows(part, threads_per_image()));
    for (size_t index = 0; index < members.size(); ++index)
      shares[index] += static_cast<double>(needed[index].end - needed[index].begin) /
                       static_cast<double>(rows_of(members[index]));
  }
  return std::ranges::max(shares);
}

// An estimate, from a band in the middle.
size_t BandSchedule::bytes_for_band(int64_t band) const {
  const int64_t first = (rows_of(members.back()) - band) / 2;
  const std::vector<Rows> needed = rows_behind({first, first + band});
  size_t bytes = 0;
  for (size_t index = 0; index + 1 < members.size(); ++index)
    bytes += (needed[index].end - needed[index].begin) * row_bytes(members[index]);
  return bytes;
}

bool BandSchedule::is_roomy() const {
  return bytes_for_band(std::min(least_band_rows, rows_of(members.back()))) <= buffer_budget();
}

void BandSchedule::plan() {
  int64_t band = 1;
  for (int64_t step = std::bit_floor(static_cast<uint64_t>(rows_of(members.back()))); step > 0; step /= 2) {
    if (band + step <= rows_of(members.back()) && bytes_for_band(band + step) <= buffer_budget())
      band += step;
  }
  const int64_t rows = rows_of(members.back());
  const int64_t count =
      std::min(rows, ceil_div(ceil_div(rows, band), threads_per_image()) * threads_per_image());
  std::vector<int64_t> most_rows(members.size());
  for (int64_t part = 0; part < count; ++part) {
    const std::vector<Rows>& needed = bands.emplace_back(rows_behind(part_rows(part, count)));
    for (size_t index = 0; index < members.size(); ++index)
      most_rows[index] = std::max(most_rows[index], needed[index].end - needed[index].begin);
  }
  for (size_t index = 0; index + 1 < members.size(); ++index) {
    members[index].buffer_offset = buffer_bytes;
    buffer_bytes += ((most_rows[index] * row_bytes(members[index])) + memory_alignment - 1) /
                    memory_alignment * memory_alignment;
  }
}

}  // namespace mx
