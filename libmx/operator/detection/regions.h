#pragma once

#include "floating.h"
#include "mx/operator/declare.h"

/// \file
/// Pooling over regions of interest, where each bin of a region is a weighted sum of pixels. An
/// operator only lists the weights; the sums and their adjoint are shared.

namespace mx {

inline constexpr const char* corner_rois_doc =
    "(region, 5): image, left, top, right, bottom. Image -1 gives zeros.";

/// The bins of one region, in row-major order.
struct Bins {
  struct Tap {
    int64_t pixel;  ///< Counted over (group, height, width).
    double weight;
  };

  /// Ends the current bin.
  void close() { ends.push_back(std::ssize(taps)); }
  std::span<const Tap> operator[](int64_t bin) const {
    return {taps.begin() + (bin == 0 ? 0 : ends[bin - 1]), taps.begin() + ends[bin]};
  }

  std::vector<Tap> taps;
  std::vector<int64_t> ends;
};

/// Lists the bins for the numbers that follow the image's in a row of `rois`.
using ListBins = FunctionRef<void(const double* region, Bins& bins)>;

/// `features` is (batch, channel * group, height, width) and `pooled` is (region, channel, height, width).
void pool_regions(const View& features, const View& rois, const View& pooled, ListBins list_bins);
/// The adjoint of `pool_regions`: writes `features`.
void spread_regions(const View& pooled, const View& rois, const View& features, ListBins list_bins);

/// The image that a region belongs to, or -1 if it is only padding. Fails if there is no such image.
int64_t image_of_region(double number, int64_t batch);

/// Checks input 0 as features and input 1 as regions of `columns` numbers, and returns their count.
int64_t count_regions(Inference& io, int64_t columns);

/// How many bins a region has, and in what units it is given.
struct BinSettings {
  Dims pooled_size;
  float spatial_scale = 1;

  void fields(Fields& f) {
    f("pooled_size", pooled_size, "(height, width) of the result.").required().at_least(1);
    f("spatial_scale", spatial_scale, "Pixels of `data` for each unit of `rois`.").required().at_least(0);
  }

  void validate() const {
    require(pooled_size.size() == 2, "pooled_size is ", pooled_size, ", but must be (height, width)");
  }
};

/// A `Rule` has `fields`, the number of `columns` of a region, the names of its operator and of that one's
/// `adjoint`, `Shape pooled_shape(features)` for one region, and `void list_bins(features, region, bins)`.
template <class Rule>
struct PoolRegions : Rule {
  void ports(Ports& p) const {
    p.input("data", "(batch, channel, height, width) features.");
    p.input("rois", Rule::rois_doc).usually_same_dtype();
  }

  void infer(Inference& io) const {
    const int64_t regions = count_regions(io, Rule::columns);
    io.set_output(0, join({regions}, this->pooled_shape(io.shape(0))));
  }

  void infer_dtypes(Inference& io) const { infer_floating_dtypes(io); }

  void run(const KernelCall& call) const {
    pool_regions(call.in[0], call.in[1], call.out[0],
                 [&](const double* region, Bins& bins) { this->list_bins(call.in[0].shape, region, bins); });
  }

  Value gradient(const Grad& g) const { return call(Rule::adjoint, {g.x, g.in[1], g.dy}, g.attributes); }
};

template <class Rule>
struct SpreadRegions : Rule {
  void ports(Ports& p) const {
    p.input("data", "Gives the shape of the result.");
    p.input("rois").usually_same_dtype();
    p.input("pooled");
  }

  void infer(Inference& io) const {
    const int64_t regions = count_regions(io, Rule::columns);
    io.expect_input(2, join({regions}, this->pooled_shape(io.shape(0))));
    io.set_output(0, io.shape(0));
  }

  void run(const KernelCall& call) const {
    spread_regions(call.in[2], call.in[1], call.out[0], [&](const double* region, Bins& bins) {
      this->list_bins(call.in[0].shape, region, bins);
    });
  }

  Values gradient(const Grad& g) const { return {{}, {}, call(Rule::name, {g.dy, g.in[1]}, g.attributes)}; }
};

template <class Rule>
void declare_region_pooling(const char* doc) {
  declare<PoolRegions<Rule>>(Rule::name, doc).heavy();
  declare<SpreadRegions<Rule>>(Rule::adjoint, "Spreads each bin over the pixels that it pools.").heavy();
}

}  // namespace mx
