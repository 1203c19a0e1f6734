#include "weight_sums.h"

#include <vector>

#include "mx/common/parallel.h"
#include "mx/resource/scratch.h"
#include "vector_kernels.h"

namespace mx {
namespace {

// Sums in float32 drift when they have many more terms than this.
constexpr int64_t longest_float_sum = 1 << 14;
// Of a panel's sums, when the slices are added up.
constexpr int64_t merged_rows = 64;

// `add(begin, end)` adds those items to `sums`.
void sum_in_spans(int64_t begin, int64_t end, std::span<float> sums,
                  FunctionRef<void(int64_t, int64_t)> add) {
  std::ranges::fill(sums, 0.0F);
  if (end - begin <= longest_float_sum) return add(begin, end);
  std::vector<double> totals(sums.size());
  for (int64_t first = begin; first < end; first += longest_float_sum) {
    add(first, std::min(end, first + longest_float_sum));
    for (size_t index = 0; index < sums.size(); ++index) totals[index] += std::exchange(sums[index], 0.0F);
  }
  std::ranges::copy(totals, sums.begin());
}

// Each slice has sums of its own, so there are only as many as it takes to keep the threads 7/8 busy.
int64_t count_slices(const WeightLayout& layout, int64_t items, int threads) {
  const int64_t panels = layout.groups * layout.panels();
  const int64_t most = std::min({int64_t{threads}, items, ceil_div(4 * int64_t{threads}, panels)});
  for (int64_t slices = 1; slices < most; ++slices) {
    const int64_t taken = ceil_div(panels * slices, threads) * threads * layout.columns_of(0);
    if (8 * layout.groups * layout.columns * slices >= 7 * taken) return slices;
  }
  return most;
}

}  // namespace

int64_t columns_per_task(const WeightLayout& layout, bool has_items_for_all, int threads,
                         int64_t most_columns) {
  const int64_t panel_bytes = layout.channels * layout.taps * layout.panel * int64_t{sizeof(float)};
  const int64_t cached = has_items_for_all ? core_cache_bytes() / panel_bytes : 0;
  const int64_t wanted = std::max(cached, ceil_div(layout.groups * layout.panels(), threads));
  const int64_t most = std::max<int64_t>(1, std::min(wanted, most_columns / layout.panel));
  return layout.panel * ceil_div(layout.panels(), ceil_div(layout.panels(), most));
}

void sum_weight_gradient(const WeightLayout& layout, int64_t items, int threads, float* weight,
                         FunctionRef<void(int64_t, int64_t, int64_t, int64_t, float*)> add) {
  const int64_t panels = layout.groups * layout.panels();
  const int64_t depth = layout.channels * layout.taps;
  const int64_t slices = count_slices(layout, items, threads);

  const auto store = [&](int64_t index, int64_t first_row, int64_t rows, const float* sums,
                         bool accumulates) {
    const int64_t panel = index % layout.panels();
    const int64_t first_filter = (index / layout.panels() * layout.columns) + (panel * layout.panel);
    float* const filters = weight + (first_filter * depth) + first_row;
    const int64_t columns = layout.columns_of(panel);
    const int64_t width = whole_vectors(columns);
    vector_kernels().transpose(sums + (first_row * width), width, rows, columns,
                               {filters, depth, nullptr, accumulates ? filters : nullptr, depth});
  };
  // Without slices, each thread needs room for one panel alone.
  const int64_t room = depth * whole_vectors(layout.columns_of(0));
  const Scratch<float> all_sums(room * (slices == 1 ? threads : slices * panels));
  parallel_tasks(slices * panels, threads, [&](int64_t task, int member) {
    const int64_t slice = task / panels;
    const int64_t group = task % panels / layout.panels();
    const int64_t panel = task % layout.panels();
    float* const sums = all_sums.data() + (room * (slices == 1 ? member : task));
    sum_in_spans(items * slice / slices, items * (slice + 1) / slices, std::span(sums, room),
                 [&](int64_t begin, int64_t end) { add(group, panel, begin, end, sums); });
    if (slices == 1) store(task, 0, depth, sums, false);
  });
  if (slices == 1) return;
  const int64_t bands = ceil_div(depth, merged_rows);
  parallel_each(panels * bands, room * slices / bands, [&](int64_t item) {
    const int64_t index = item / bands;
    const int64_t first_row = item % bands * merged_rows;
    for (int64_t slice = 0; slice < slices; ++slice)
      store(index, first_row, std::min(merged_rows, depth - first_row),
            all_sums.data() + (room * ((slice * panels) + index)), slice > 0);
  });
}

}  // namespace mx
