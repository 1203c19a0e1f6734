#include "regions.h"

#include <limits>

#include "mx/common/lru_cache.h"
#include "packing.h"

namespace mx {
namespace {

// A panel's weights for this many terms stay in a core's cache beside those that are being fetched.
constexpr int64_t chunk_terms = 512;
// Every size of image has tables of its own. Those of a large network take a few megabytes.
constexpr size_t cached_bytes = size_t{32} << 20;
constexpr size_t most_cached_tables = 2048;

using TablesKey = std::pair<int64_t, PackedConvolution>;

struct HashOfSizes {
  size_t operator()(const TablesKey& key) const {
    const auto& [window, channels, filters, groups] = key.second.geometry;
    const std::string_view axes(reinterpret_cast<const char*>(window.axes.data()), sizeof(window.axes));
    return std::hash<std::string_view>()(axes) + (((window.batch * 1021) + channels) * 1021) + filters;
  }
};

/// A Region along one axis.
struct Run {
  int64_t count;
  int64_t source_first;
  int64_t source_step;
  int64_t target_first;
  int64_t target_step;
  SmallVector<Region::Tap, 8> taps;
};

// Cuts `whole`, whose taps may fall outside the source, wherever one enters or leaves it.
void add_runs(const Run& whole, int64_t source_size, std::vector<Run>& runs) {
  const auto first_at_least = [&](int64_t offset, int64_t bound) {
    return std::min(whole.count, ceil_div(std::max<int64_t>(0, bound - offset), whole.source_step));
  };
  for (int64_t begin = 0, end = 0; begin < whole.count; begin = end) {
    Run run = whole;
    run.taps.clear();
    end = whole.count;
    for (const Region::Tap& tap : whole.taps) {
      const int64_t enters = first_at_least(tap.offset, 0);
      const int64_t leaves = first_at_least(tap.offset, source_size);
      if (begin >= leaves || enters >= leaves) continue;
      end = std::min(end, begin < enters ? enters : leaves);
      if (begin >= enters) run.taps.push_back(tap);
    }
    const int64_t origin = run.taps.empty() ? 0 : run.taps[0].offset;
    for (Region::Tap& tap : run.taps) tap.offset -= origin;
    run.count = end - begin;
    run.source_first = (begin * whole.source_step) + origin;
    run.target_first += begin * whole.target_step;
    runs.push_back(std::move(run));
  }
}

std::vector<Run> runs_along(const WindowAxis& axis, bool is_transposed) {
  std::vector<Run> runs;
  if (!is_transposed) {
    Run whole{axis.output, 0, axis.stride, 0, 1};
    for (int64_t tap = 0; tap < axis.kernel; ++tap)
      whole.taps.push_back({tap, (tap * axis.dilation) - axis.pad});
    add_runs(whole, axis.input, runs);
    return runs;
  }
  // Pixels that lie a stride apart are reached by the same taps.
  for (int64_t phase = 0; phase < std::min(axis.stride, axis.input); ++phase) {
    Run whole{ceil_div(axis.input - phase, axis.stride), 0, 1, phase, axis.stride};
    for (int64_t tap = axis.kernel - 1; tap >= 0; --tap) {
      const int64_t distance = phase + axis.pad - (tap * axis.dilation);
      if (distance % axis.stride == 0) whole.taps.push_back({tap, distance / axis.stride});
    }
    add_runs(whole, axis.output, runs);
  }
  return runs;
}

Region::Pixels pixels_of(const std::array<const Run*, 3>& runs, const SlidingWindow& window,
                         int64_t WindowAxis::* size, int64_t Run::* first, int64_t Run::* step) {
  Region::Pixels pixels{};
  int64_t stride = 1;
  for (int axis = 2; axis >= 0; --axis) {
    pixels.first += runs[axis]->*first * stride;
    pixels.steps[axis + 1] = runs[axis]->*step * stride;
    stride *= window.axes[axis].*size;
  }
  pixels.steps[0] = stride;
  return pixels;
}

Region region_of(const std::array<const Run*, 3>& runs, const SlidingWindow& window, bool is_transposed) {
  const auto source_size = is_transposed ? &WindowAxis::output : &WindowAxis::input;
  const auto target_size = is_transposed ? &WindowAxis::input : &WindowAxis::output;
  Region region{{window.batch, runs[0]->count, runs[1]->count, runs[2]->count},
                pixels_of(runs, window, source_size, &Run::source_first, &Run::source_step),
                pixels_of(runs, window, target_size, &Run::target_first, &Run::target_step)};
  const auto& [depth, height, width] = window.axes;
  for (const Region::Tap& z : runs[0]->taps) {
    for (const Region::Tap& y : runs[1]->taps) {
      for (const Region::Tap& x : runs[2]->taps) {
        region.taps.push_back(
            {(((z.index * height.kernel) + y.index) * width.kernel) + x.index,
             (((z.offset * height.*source_size) + y.offset) * width.*source_size) + x.offset});
      }
    }
  }
  return region;
}

// In the order of the packed weights.
std::vector<Term> terms_of(const Region& region, const WeightLayout& layout, int64_t channels,
                           int64_t source_stride) {
  std::vector<Term> terms;
  terms.reserve(channels * region.taps.size());
  for (int64_t first = 0; first < channels; first += layout.block) {
    const int64_t count = std::min(layout.block, channels - first);
    for (const Region::Tap& tap : region.taps) {
      for (int64_t channel = 0; channel < count; ++channel) {
        terms.push_back({static_cast<int32_t>((tap.offset * source_stride) + first + channel),
                         static_cast<int32_t>((first * layout.taps) + (tap.index * count) + channel)});
      }
    }
  }
  return terms;
}

TermList with_runs(const std::vector<Term>& terms) {
  const auto is_apart = [](const Term& a, const Term& b) {
    return b.left != a.left + 1 || b.right != a.right + 1;
  };
  TermList list;
  std::vector<Term> singles;
  for (auto next = terms.begin(); next != terms.end();) {
    const auto limit = next + std::min<int64_t>(longest_run, terms.end() - next);
    const auto last = std::min(std::adjacent_find(next, limit, is_apart), limit - 1);
    const auto quads = static_cast<int32_t>((last + 1 - next) / 4);
    (quads > 0 ? list.terms : singles).push_back({next->left, next->right, quads});
    next += std::max(1, 4 * quads);
  }
  list.runs = std::ssize(list.terms);
  const bool starts_at_zero = !terms.empty() && terms[0].left == 0 && terms[0].right == 0;
  if (starts_at_zero && std::ranges::adjacent_find(terms, is_apart) == terms.end())
    list.consecutive = std::ssize(terms);
  list.terms.insert(list.terms.end(), singles.begin(), singles.end());
  return list;
}

}  // namespace

int64_t Region::count_before(int64_t target_pixel) const {
  int64_t distance = target_pixel - 1 - target.first;
  if (distance < 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t position =
        counts[axis] == 1 ? 0 : std::min(counts[axis] - 1, distance / target.steps[axis]);
    last = (last * counts[axis]) + position;
    distance -= position * target.steps[axis];
  }
  return last + 1;
}

void Region::list_rows(int64_t first, int64_t count, int64_t source_stride, Row* rows) const {
  std::array<int64_t, 4> position{};
  for (int axis = 3; axis >= 0 && first > 0; first /= counts[axis--]) position[axis] = first % counts[axis];
  const auto pixel_in = [&](const Pixels& pixels) {
    return pixels.first + (position[0] * pixels.steps[0]) + (position[1] * pixels.steps[1]) +
           (position[2] * pixels.steps[2]) + (position[3] * pixels.steps[3]);
  };
  const Row step = {source.steps[3] * source_stride, target.steps[3]};
  while (count > 0) {
    const int64_t run = std::min(count, counts[3] - position[3]);
    Row row = {pixel_in(source) * source_stride, pixel_in(target)};
    for (int64_t index = 0; index < run; ++index, row.left += step.left, row.target += step.target)
      *rows++ = row;
    count -= run;
    position[3] = 0;
    for (int axis = 2; axis >= 0 && ++position[axis] == counts[axis]; --axis) position[axis] = 0;
  }
}

Regions::Regions(const ConvolutionGeometry& geometry, bool is_transposed) {
  const SlidingWindow& window = geometry.window;
  const std::vector<Run> along_y = runs_along(window.axes[1], is_transposed);
  const std::vector<Run> along_x = runs_along(window.axes[2], is_transposed);
  for (const Run& z : runs_along(window.axes[0], is_transposed)) {
    for (const Run& y : along_y) {
      for (const Run& x : along_x) {
        regions_.push_back(region_of({&z, &y, &x}, window, is_transposed));
        starts_.push_back(starts_.back() + regions_.back().size());
      }
    }
  }
}

void Regions::list_rows(int64_t begin, int64_t end, int64_t source_stride, Row* rows) const {
  for_each_part(begin, end, [&](size_t region, int64_t first, int64_t count) {
    regions_[region].list_rows(first, count, source_stride, rows);
    rows += count;
  });
}

bool Regions::are_modest(const ConvolutionGeometry& geometry, bool is_transposed) {
  constexpr int64_t longest_side = 1024;
  constexpr int64_t most_entries = 1 << 20;
  const SlidingWindow& window = geometry.window;
  const auto is_sized = [](int64_t pixels, int64_t channels) {
    return pixels > 0 && channels > 0 && pixels < std::numeric_limits<int32_t>::max() / channels;
  };
  if (!is_sized(window.input_pixels(), geometry.channels) ||
      !is_sized(window.output_pixels(), geometry.filters))
    return false;
  // Over all regions, each of which counts for one at least.
  double taps = 1;
  for (const WindowAxis& axis : window.axes) {
    if (axis.kernel > longest_side || axis.stride > longest_side) return false;
    if (axis.kernel == 1 && axis.stride == 1 && axis.pad == 0) continue;
    double along_axis = 0;
    for (const Run& run : runs_along(axis, is_transposed)) along_axis += std::max<double>(1, run.taps.size());
    taps *= along_axis;
  }
  // Longer sums would drift in float32, which a matrix product prevents.
  constexpr int64_t most_terms = 1 << 20;
  const int64_t channels = (is_transposed ? geometry.filters : geometry.channels) / geometry.groups;
  const auto entries_per_tap = static_cast<double>(std::min<int64_t>(channels, 16));
  return taps * entries_per_tap <= most_entries && window.taps() <= most_entries / 16 &&
         channels * window.taps() <= most_terms;
}

TermTables::TermTables(const PackedConvolution& convolution, int64_t source_stride)
    : regions(convolution.geometry, convolution.is_transposed) {
  const WeightLayout layout(convolution);
  const int64_t blocks = ceil_div(layout.channels, layout.block);
  const int64_t chunks = ceil_div(blocks, std::max<int64_t>(1, chunk_terms / (layout.block * layout.taps)));
  chunk_channels = std::min(layout.channels, ceil_div(blocks, chunks) * layout.block);
  const int64_t last_channels = ((layout.channels - 1) % chunk_channels) + 1;
  const auto list_for = [&](const Region& region, int64_t channels) {
    std::vector<Term> terms = terms_of(region, layout, channels, source_stride);
    return convolution.method == ConvolutionMethod::depthwise ? TermList{std::move(terms)} : with_runs(terms);
  };
  for (const Region& region : regions.all()) {
    of_last_chunk.push_back(list_for(region, last_channels));
    if (chunk_channels < layout.channels) of_chunk.push_back(list_for(region, chunk_channels));
  }
}

size_t TermTables::bytes() const {
  size_t total = sizeof(*this);
  for (const Region& region : regions.all())
    total += sizeof(region) + (region.taps.capacity() * sizeof(Region::Tap));
  for (const auto* tables : {&of_chunk, &of_last_chunk}) {
    for (const TermList& list : *tables) total += list.terms.capacity() * sizeof(Term);
  }
  return total;
}

std::shared_ptr<const TermTables> TermTables::of(const PackedConvolution& convolution,
                                                 int64_t source_stride) {
  using Shared = std::shared_ptr<const TermTables>;
  static auto* const cache = new LruCache<TablesKey, Shared, HashOfSizes>(
      cached_bytes,
      [](const Shared& tables) { return std::max(tables->bytes(), cached_bytes / most_cached_tables); });
  return cache->get({source_stride, convolution},
                    [&] { return std::make_shared<const TermTables>(convolution, source_stride); });
}

}  // namespace mx
