#pragma once

#include "mx/graph/rewrite.h"

/// \file
/// The passes of the CPU's back end, in the order in which it runs them.

namespace mx {

/// Convolutions, pooling and normalisation work channels-last, between two transposes. This keeps
/// feature maps that way from one to the next. It runs before differentiation, so the backward pass
/// follows suit without rules of its own.
Graph choose_layouts(const Graph& graph);

/// Makes one step of two products and what lies between them, where that is too large for the cache. It goes
/// by sizes, so without gradients it waits for those.
void fuse_attention(Graph& graph);

/// Gives products and pooling of dequantised values to integer kernels, and drops conversions that cancel.
Graph choose_integers(const Graph& graph);

/// Merges scales, residual sums, activations and quantisation into the integer kernels before them.
Graph fuse_integer_stores(const Graph& graph);

/// `x * scale + shift`.
struct Line {
  double scale = 1;
  double shift = 0;
};

/// For a step that multiplies by a modest number, or adds one.
std::optional<Line> line_of(const Operator& op);
Activation followed_by(const Activation& hard_swish, const Line& line);

/// Merges scales, residual sums and activations into the convolutions, products and normalisations before
/// them. It runs before differentiation for fused steps that have a gradient, and after it for the others.
Graph fuse_epilogues(const Graph& graph, FusionMode mode);

/// Makes convolutions write their results straight into the concatenation of channels that they are part of.
void join_in_place(Graph& graph);

/// Merges steps that pass large values to each other into one, which works through them in bands that stay in
/// cache.
void form_bands(Graph& graph);

}  // namespace mx
