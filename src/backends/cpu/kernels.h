// The CPU backend's kernels, each with the test of whether it can run a node.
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
KernelPtr bytes_kernel(const Target& target, const Node& node);

// Each of these returns null if it has no kernel for the node.
KernelPtr movement_kernel(const Target& target, const Node& node);
KernelPtr indexing_kernel(const Target& target, const Node& node);
KernelPtr integer_kernel(const Target& target, const Node& node);
KernelPtr cast_kernel(const Target& target, const Node& node);
KernelPtr reduction_kernel(const Target& target, const Node& node);
// For a sum or a mean, of the squares of its input.
KernelPtr square_sum_kernel(const Target& target, const Node& node);
KernelPtr product_kernel(const Target& target, const Node& node);

KernelPtr attention_kernel(const Target& target, const Node& node);
KernelPtr integer_product_kernel(const Target& target, const Node& node);
KernelPtr integer_reduction_kernel(const Target& target, const Node& node);
KernelPtr dynamic_quantize_kernel(const Target& target, const Node& node);

KernelPtr scan_kernel(const Target& target, const Node& node);
KernelPtr decoding_kernel(const Target& target, const Node& node);
KernelPtr stored_product_kernel(Target& target, const Node& node);

KernelPtr lstm_kernel(Target& target, const Node& node);
KernelPtr random_kernel(const Target& target, const Node& node);
KernelPtr weight_gradient_kernel(Target& target, const Node& node);
// These take only nodes on fp32, and cost little to make.
KernelPtr norm_gradient_kernel(const Target& target, const Node& node);
KernelPtr pool_gradient_kernel(const Target& target, const Node& node);
KernelPtr attention_gradient_kernel(const Target& target, const Node& node);
KernelPtr mask_kernel(const Target& target, const Node& node);
KernelPtr update_kernel(const Target& target, const Node& node);

// The rows of an attention mask from this sample, head and query on.
Block mask_block(const Operand& mask, const Dims& strides, const Dims& index);

bool has_lstm_kernel(const Node& composite);
bool has_row_kernel(const Node& composite);
bool can_multiply_integers(const Node& composite);
bool can_reduce_integers(const Node& composite);

}  // namespace dunnock::cpu
