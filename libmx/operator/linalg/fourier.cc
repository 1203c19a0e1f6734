#include <bit>
#include <complex>
#include <numbers>

#include "floating.h"
#include "mx/common/parallel.h"
#include "mx/resource/scratch.h"

/// \file
/// Discrete Fourier transforms along the last axis, in float64. Complex values are pairs of real ones.
/// A library would be quicker for lengths that are no power of two, but is a large dependency for two rare
/// operators.

namespace mx {
namespace {

using Complex = std::complex<double>;

// The standard product calls a function that looks for infinities.
Complex times(Complex a, Complex b) {
  return {(a.real() * b.real()) - (a.imag() * b.imag()), (a.real() * b.imag()) + (a.imag() * b.real())};
}

/// exp(-2 pi i * part / whole)
Complex root_of_unity(int64_t part, int64_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
}

/// The tables for one length. Bluestein's method makes any length a convolution over a power of two.
class FourierPlan {
 public:
  explicit FourierPlan(int64_t length)
      : length_(length),
        room_(std::has_single_bit<uint64_t>(length) ? length : std::bit_ceil<uint64_t>((2 * length) - 1)) {
    for (int64_t index = 0; index < room_ / 2; ++index) roots_.push_back(root_of_unity(index, room_));
    if (room_ == length) return;
    filter_.resize(room_);
    // The square of the index, kept small so that the angle stays exact.
    for (int64_t index = 0, square = 0; index < length; ++index) {
      chirp_.push_back(root_of_unity(square, 2 * length));
      filter_[index] = filter_[(room_ - index) % room_] =
          std::conj(chirp_[index]) / static_cast<double>(room_);
      square = (square + (2 * index) + 1) % (2 * length);
    }
    by_halves(filter_.data());
  }

  int64_t room() const { return room_; }

  /// Transforms the first `length` of `room()` values in place.
  void transform(Complex* values) const {
    if (room_ == length_) return by_halves(values);
    std::transform(values, values + length_, chirp_.begin(), values, times);
    std::fill(values + length_, values + room_, 0);
    by_halves(values);
    // The inverse transform is the forward one between two conjugations.
    for (int64_t index = 0; index < room_; ++index)
      values[index] = std::conj(times(values[index], filter_[index]));
    by_halves(values);
    for (int64_t index = 0; index < length_; ++index)
      values[index] = times(std::conj(values[index]), chirp_[index]);
  }

 private:
  // Cooley and Tukey's method, on values that are first put in the order of their reversed bits.
  void by_halves(Complex* values) const {
    for (int64_t index = 1, reversed = 0; index < room_; ++index) {
      int64_t bit = room_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed |= bit;
      if (index < reversed) std::swap(values[index], values[reversed]);
    }
    for (int64_t half = 1; half < room_; half *= 2) {
      const int64_t root_step = room_ / (2 * half);
      for (Complex* block = values; block < values + room_; block += 2 * half) {
        for (int64_t index = 0; index < half; ++index) {
          const Complex odd = times(block[half + index], roots_[index * root_step]);
          block[half + index] = block[index] - odd;
          block[index] += odd;
        }
      }
    }
  }

  int64_t length_;
  int64_t room_;
  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

/// The two directions are each other's adjoints, so each is the other's gradient.
struct Fourier {
  bool is_inverse = false;

  void fields(Fields& f) { f.ignored("compute_size", "int, optional, default='128'"); }

  void infer(Inference& io) const {
    const Shape& data = io.shape_of_at_least(0, 1);
    require(!is_inverse || data.back() % 2 == 0, "data has shape ", data,
            ", but its last axis must hold pairs of a real and an imaginary part");
    io.set_output(0,
                  data.with(data.rank() - 1, is_inverse ? data.back() / 2 : checked_product(data.back(), 2)));
  }
  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  template <class T>
  void compute(const KernelCall& call) const {
    const View& real = is_inverse ? call.out[0] : call.in[0];
    if (real.elements() == 0) return;
    const int64_t length = real.shape.back();
    const FourierPlan plan(length);
    const int64_t row_cost = plan.room() * std::bit_width<uint64_t>(plan.room());
    parallel_for(real.elements() / length, row_cost, [&](int64_t begin, int64_t end) {
      const Scratch<Complex> values(plan.room());
      for (int64_t row = begin; row < end; ++row) {
        const T* x = call.input<T>(0) + (row * call.in[0].shape.back());
        T* y = call.output<T>(0) + (row * call.out[0].shape.back());
        for (int64_t at = 0; at < length; ++at)
          values[at] = is_inverse ? Complex(x[2 * at], -x[(2 * at) + 1]) : Complex(x[at]);
        plan.transform(values.data());
        for (int64_t at = 0; at < length; ++at) {
          y[is_inverse ? at : 2 * at] = static_cast<T>(values[at].real());
          if (!is_inverse) y[(2 * at) + 1] = static_cast<T>(values[at].imag());
        }
      }
    });
  }

  Value gradient(const Grad& g) const { return call(is_inverse ? "_contrib_fft" : "_contrib_ifft", {g.dy}); }
};

const Family family([] {
  declare("_contrib_fft",
          "The Fourier transform along the last axis, as real and imaginary parts in turn. Any length takes "
          "n log n steps.",
          Fourier{false})
      .heavy();
  declare("_contrib_ifft",
          "The real part of the inverse Fourier transform, of real and imaginary parts in turn. It is not "
          "divided by the length.",
          Fourier{true})
      .heavy();
});

}  // namespace
}  // namespace mx
