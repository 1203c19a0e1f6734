#include "mx/kernels/window.h"

#include "mx/common/parallel.h"

namespace mx {

template <class T>
void gather_patches(const SlidingWindow& window, ChannelRange channels, const T* images, int64_t begin,
                    int64_t end, T* patches) {
  const int64_t row_length = window.taps() * channels.count;
  parallel_each(end - begin, row_length, [&](int64_t index) {
    T* row = patches + (index * row_length);
    std::fill_n(row, row_length, T{0});
    window.for_each_tap(begin + index, [&](int64_t tap, int64_t pixel) {
      std::copy_n(images + (pixel * channels.total) + channels.first, channels.count,
                  row + (tap * channels.count));
    });
  });
}

template <class T>
void scatter_patches(const SlidingWindow& window, ChannelRange channels, const T* patches, int64_t begin,
                     int64_t end, T* images) {
  // Windows overlap, so threads take channels, a cache line at a time.
  constexpr int64_t line = 16;
  parallel_for(ceil_div(channels.count, line), (end - begin) * window.taps() * line,
               [&](int64_t first_line, int64_t end_line) {
                 const int64_t last = std::min(channels.count, end_line * line);
                 for (int64_t index = 0; index < end - begin; ++index) {
                   window.for_each_tap(begin + index, [&](int64_t tap, int64_t pixel) {
                     const T* from = patches + (((index * window.taps()) + tap) * channels.count);
                     T* to = images + (pixel * channels.total) + channels.first;
                     for (int64_t channel = first_line * line; channel < last; ++channel)
                       to[channel] += from[channel];
                   });
                 }
               });
}

template void gather_patches(const SlidingWindow&, ChannelRange, const float*, int64_t, int64_t, float*);
template void gather_patches(const SlidingWindow&, ChannelRange, const double*, int64_t, int64_t, double*);
template void scatter_patches(const SlidingWindow&, ChannelRange, const float*, int64_t, int64_t, float*);
template void scatter_patches(const SlidingWindow&, ChannelRange, const double*, int64_t, int64_t, double*);

}  // namespace mx
