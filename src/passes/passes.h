// The rewrites that do not depend on a backend. Most live in the file of their name. Each keeps the graph's results the
// same up to rounding, and returns true if it changed anything.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// Runs all but the last group. With `rewrite` false it only widens half floats and forms integer operations, which are
// rules of arithmetic and not options.
void optimize(Graph& graph, bool rewrite = true, std::span<const std::string> skipped = {});

// Readies a graph to be written to a file. Its convolutions and pools become ChannelsFirst.
void prepare_for_export(Graph& graph, const std::function<bool(const Node&)>& keeps_composite);

bool fold_constants(Graph& graph);
bool merge_common_subexpressions(Graph& graph);
bool remove_dead_code(Graph& graph);
// Computes in fp32 what the model has in 16-bit floats. Explicit casts to them still round.
bool widen_half_floats(Graph& graph);
// These four, in this order, turn operations between a dequantisation and a quantisation into integer ones.
bool move_quantization(Graph& graph);
bool choose_signs(Graph& graph);
bool form_integer_layers(Graph& graph);
bool form_integer_results(Graph& graph);

// Drops operations that change nothing, and gives clamps, powers and gathers their cheapest form.
bool simplify(Graph& graph);

// These find the spelled-out forms that exporters write, and make them composites.
bool recognize_activations(Graph& graph);
bool recognize_norms(Graph& graph);
bool recognize_attention(Graph& graph);
// The same, once the channels are last.
bool recognize_moments(Graph& graph);
// Writes a group norm in the form that suits channels last.
bool spell_out_group_norms(Graph& graph);

// Where one query of each head meets keys or values that are repeated for several heads, those queries become the rows
// of one product.
bool share_repeated_heads(Graph& graph);

// Shortens chains of reshapes, transposes and slices.
bool merge_views(Graph& graph);
// Transposes whole regions of the graph where that saves transposes at their edges.
bool choose_layouts(Graph& graph);
// Moves element-wise operations in front of views and concatenations, next to the producer that they can be fused with.
bool hoist_elementwise(Graph& graph);

// Folds per-channel scales and shifts, such as batch norm, into the weights and bias before them.
bool fold_affine(Graph& graph);
// Combines the per-channel scales and shifts that follow a computed one, as after a norm.
bool merge_channel_factors(Graph& graph);
// Runs a 1x1 convolution on the smaller side of a resize or an average pool.
bool shrink_pointwise_layers(Graph& graph);
// Folds a pad into the window that reads it.
bool fold_padding(Graph& graph);
// Gives each layer whose weights are computed its own copy of the views in front of them, for it to read through.
bool unshare_weight_views(Graph& graph);
// Brings unusual convolutions, pools, resizes and reductions to the few forms that backends tune.
bool reduce_to_common_forms(Graph& graph);
// Makes a wide, dilated convolution a plain one over a batch of smaller images.
bool undilate_convolutions(Graph& graph);

// These are not among those that optimize() runs.

// Clamps after a max pool rather than before it. A training step then masks the smaller gradient.
bool pool_before_clamp(Graph& graph);
// Cuts a layer whose constant weights have more bytes than this into several, by its output channels.
bool split_large_layers(Graph& graph, int64_t largest_matrix, int64_t largest_filters);
// Keeps one bit for each element of a clamp's result, where the backward pass needs no more of it.
bool compact_masks(Graph& graph);

}  // namespace dunnock
