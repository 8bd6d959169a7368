// The CPU backend's kernels, each with the test of whether it can run a node.
// A maker that few nodes reach is cold, and so is compiled for size.
#pragma once

#include "backends/cpu/layer.h"
#include "plan/backend.h"

namespace dunnock::cpu {

// Runs a group from group_stages().
Substitution pipeline(const Target& target, std::span<const Stage> stages);
// A chain that Program supports, with any broadcasting.
Substitution elementwise_chain(const Target& target, const Nodes& chain);
// Views, each the only reader of the one before it, as one strided copy.
KernelPtr view_kernel(const Target& target, const Nodes& views);

// For a bitcast.
[[gnu::cold]] KernelPtr bytes_kernel(const Target& target, const Node& node);

// Each of these returns null if it has no kernel for the node.
[[gnu::cold]] KernelPtr movement_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr indexing_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr integer_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr cast_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr reduction_kernel(const Target& target, const Node& node);
// For a sum or a mean, of the squares of its input.
[[gnu::cold]] KernelPtr square_sum_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr product_kernel(const Target& target, const Node& node);

[[gnu::cold]] KernelPtr attention_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr integer_product_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr integer_reduction_kernel(const Target& target, const Node& node);
KernelPtr integer_softmax_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr dynamic_quantize_kernel(const Target& target, const Node& node);

[[gnu::cold]] KernelPtr scan_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr decoding_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr stored_product_kernel(Target& target, const Node& node);

[[gnu::cold]] KernelPtr sequence_kernel(Target& target, const Node& node);
[[gnu::cold]] KernelPtr random_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr weight_gradient_kernel(Target& target, const Node& node);
// These take only nodes on fp32, and cost little to make.
[[gnu::cold]] KernelPtr norm_gradient_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr pool_gradient_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr attention_gradient_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr mask_kernel(const Target& target, const Node& node);
[[gnu::cold]] KernelPtr update_kernel(const Target& target, const Node& node);

// The rows of an attention mask from this sample, head and query on.
Block mask_block(const Operand& mask, const Dims& strides, const Dims& index);

// True for a product with blocks of codes that stored_product_kernel takes.
bool rounds_input(const Node& node);
bool has_sequence_kernel(const Node& composite);
bool has_row_kernel(const Node& composite);
bool can_multiply_integers(const Node& composite);
bool can_reduce_integers(const Node& composite);

}  // namespace dunnock::cpu
