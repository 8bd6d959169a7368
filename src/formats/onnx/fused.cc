// The fusions of com.microsoft that ONNX Runtime's optimiser leaves in published models, other than attention.
#include "formats/onnx/activations.h"
#include "formats/plain_lowerings.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

Value activated(const Call& n, Value x) {
  const auto parameter = [&](int which, float fallback) {
    const AttributeProto* list = n.find("activation_params");
    return list != nullptr && which < std::ssize(list->floats)
               ? list->floats[which]
               : n.real(which == 0 ? "activation_alpha" : "activation_beta", fallback);
  };
  return n.has("activation") ? named_activation(n.string("activation"), parameter)(x) : x;
}

Value fused_conv(const Call& n) {
  return activated(n, plus_optional(convolve(n, n.input(0), n.input(1), n.optional(2)), n.optional(3)));
}

// Serves FusedGemm too.
Value fused_matmul(const Call& n) {
  const auto operand = [&](size_t input, const char* swap, const char* swap_batch) {
    const Value x = n.flag(swap_batch) ? move_axis(n.input(input), 0, -2) : n.input(input);
    return n.flag(swap) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value product =
      matmul(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")) * n.real("alpha", 1);
  return activated(n, n.optional(2) ? product + n.input(2) * n.real("beta", 1) : product);
}

Value bias_split_gelu(const Call& n) {
  const Values halves = split_evenly(n.input(0) + n.input(1), -1, 2);
  return halves[0] * gelu(halves[1]);
}

// The last output is the sum before the norm.
template <bool kCentered>
Values skip_normalization(const Call& n) {
  const Value sum = plus_optional(n.input(0), n.optional(kCentered ? 4 : 3)) + n.input(1);
  const float epsilon = n.real("epsilon", 1e-12f);
  return {kCentered ? layer_norm(sum, n.input(2), n.optional(3), epsilon) : rms_norm(sum, n.input(2), epsilon),
          {},
          {},
          sum};
}

// The second output is the number of tokens in each sample.
Values embed_normalization(const Call& n) {
  const Value ids = n.input(0);
  Value sum =
      gather(n.input(2), ids, 0) + gather(n.input(3), n.optional(8) ? n.input(8) : iota(n.graph(), ids.dim(1)), 0);
  if (n.optional(1)) sum = sum + gather(n.input(4), n.input(1), 0);
  const Value counts =
      n.optional(7) ? squeeze(reduce_sum(n.input(7), {1}), 1) : full(n.graph(), DType::i32, {ids.dim(0)}, 0);
  return {layer_norm(sum, n.input(5), n.input(6), n.real("epsilon", 1e-12f)), counts, sum};
}

}  // namespace

Operators fused_operators() {
  return {
      {"com.microsoft.BiasGelu", [](const Call& n) { return gelu(n.input(0) + n.input(1)); }},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu},
      {"com.microsoft.EmbedLayerNormalization", embed_normalization, "epsilon mask_index_type"},
      {"com.microsoft.FastGelu", [](const Call& n) { return gelu_tanh(plus_optional(n.input(0), n.optional(1))); }},
      {"com.microsoft.FusedConv", fused_conv,
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"com.microsoft.FusedGemm", fused_matmul, "activation activation_alpha activation_beta alpha beta transA transB"},
      {"com.microsoft.FusedMatMul", fused_matmul, "alpha transA transB transBatchA transBatchB"},
      {"com.microsoft.Gelu", [](const Call& n) { return gelu(n.input(0)); }},
      {"com.microsoft.QuickGelu",
       [](const Call& n) { return n.input(0) * sigmoid(n.input(0) * n.real("alpha", 1.702f)); }, "alpha"},
      {"com.microsoft.SkipLayerNormalization", skip_normalization<true>, "epsilon"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization<false>, "epsilon"},
  };
}

}  // namespace dunnock::onnx
