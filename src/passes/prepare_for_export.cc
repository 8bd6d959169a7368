// Gives convolutions and pools the channels-first layout that files for other runtimes have.
#include "graph/rewrite.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/window.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// From [outputs, size..., channels / groups] to [channels, outputs / groups, size...].
Value by_input_channel(Value weights, int64_t groups) {
  const Dims size = spatial_dims(weights.shape());
  const int64_t outputs = weights.dim(0) / groups;
  const Value grouped = reshape(weights, Dims{groups, outputs} + size + Dims{weights.dim(-1)});
  return reshape(move_axis(grouped, -1, 1), Dims{groups * weights.dim(-1), outputs} + size);
}

Value in_file_layout(Node& node) {
  if (const auto* op = node.as<MatMul>(); op != nullptr && op->transpose_b && node.output().rank() > 2) {
    return apply<MatMul>({false}, {node.input(0), move_axis(node.input(1), -1, -2), node.input(2)});
  }
  const auto* transposed = node.as<ConvTranspose>();
  if (!node.as<Conv>() && transposed == nullptr && !node.as<Pool>()) return {};
  Values operands = node.operands();
  operands[0] = to_channels_first(operands[0]);
  if (operands.size() > 1)
    operands[1] =
        transposed != nullptr ? by_input_channel(operands[1], transposed->groups) : to_channels_first(operands[1]);
  const Shape& shape = node.output().shape();
  const Shape first = Dims{shape[0], shape.back()} + spatial_dims(shape);
  return to_channels_last(add_node(std::make_shared<ChannelsFirst>(node.shared_op(), first), operands).output());
}

}  // namespace

void prepare_for_export(Graph& graph, const std::function<bool(const Node&)>& keeps_composite) {
  for (const auto pass :
       {remove_dead_code, widen_half_floats, simplify, merge_common_subexpressions, recognize_activations,
        recognize_norms, merge_views, hoist_elementwise, fold_affine, fold_padding}) {
    pass(graph);
  }
  decompose_where(graph, [](const Node& node) { return node.as<Attention>(); });
  rewrite_nodes(graph, in_file_layout);
  for (const auto pass : {merge_views, choose_layouts, merge_views}) pass(graph);
  decompose_where(graph, [&](const Node& node) { return !keeps_composite(node); });
  fold_constants(graph);
  remove_dead_code(graph);
}

}  // namespace dunnock
