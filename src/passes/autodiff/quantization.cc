// Gradients through quantised tensors and frozen quantised weights.
#include "core/check.h"
#include "graph/origins.h"
#include "graph/rewrite.h"
#include "ops/gradients.h"
#include "ops/integer_layers.h"
#include "passes/autodiff.h"
#include "passes/autodiff/rule.h"
#include "passes/pattern.h"

namespace dunnock {
namespace autodiff {
namespace {

// Nothing flows back from where the grid ends.
Value within(const Grid& grid, Value dy, Value x) {
  const auto real = [&](double stored) { return (stored - grid.zero) * grid.scale; };
  // A grid that starts at 0 stands for a ReLU.
  const double low = grid.low == grid.zero ? 0 : real(grid.low - 0.5);
  return apply<ActivationGradient>({ActivationKind::clamp, low, real(grid.high + 0.5)}, {dy, x});
}

Value of_snap(const Snap& op, const Backward& b) {
  return within(op, b.dy(), b.x());
}

Value of_quantize(const Quantize& op, const Backward& b) {
  return within(op, b.dy(), b.x()) / op.scale;
}

Value of_dequantize(const Dequantize& op, const Backward& b) {
  return b.dy() * op.scale;
}

// The grid counts as fixed.
Value of_dynamic_quantize(const DynamicQuantize&, const Backward& b) {
  return b.dy() / b.y(1);
}

// As the same layer on floats.
Values of_integer_layer(const IntegerLayer& op, const Backward& b) {
  const IntegerOperands in = IntegerOperands::of(b.node);
  const auto real = [](Value x) { return cast(x, DType::f32); };
  Value dy = b.y().dtype() == DType::i32 ? b.dy() : b.dy() * in.multiplier;
  if (is_byte(b.y().dtype()))
    dy = apply<ActivationGradient>({ActivationKind::clamp, 1.0 * op.output.low, 1.0 * op.output.high},
                                   {dy, real(b.y())});
  const Value x = real(in.input) - real(in.input_zero);
  const Value weights =
      real(in.weights) - along_axis(real(in.weight_zero), filter_axis(*op.layer, in.weights), in.weights.rank());
  const Values sources = b.wanted[1] ? Values{x, weights} : Values{x};
  return differentiate(add_node(op.layer, {x, weights}).outputs(), {&dy, 1}, sources);
}

}  // namespace

Rules quantization_rules() {
  return {rule<Snap, of_snap>(), rule<Quantize, of_quantize>(), rule<Dequantize, of_dequantize>(),
          rule<DynamicQuantize, of_dynamic_quantize>(), rule<IntegerLayer, of_integer_layer>()};
}

}  // namespace autodiff

void relax_quantization(Graph& graph) {
  std::vector<bool> is_tuned(graph.id_limit());
  for (const Node* node : graph.topological_order()) {
    const auto* input = node->as<InputOp>();
    is_tuned[node->id()] =
        input != nullptr ? input->is_parameter
                         : std::ranges::any_of(node->inputs(), [&](Value x) { return is_tuned[x.producer().id()]; });
  }
  rewrite_nodes(graph, [&](Node& node) -> Value {
    const auto* op = node.as<Dequantize>();
    const auto* grid = produced_by<Quantize>(node.input(0));
    const bool is_pair = op != nullptr && grid != nullptr && grid->scale == op->scale && grid->zero == op->zero;
    return is_pair && is_tuned[node.id()] ? apply<Snap>(*grid, {operand(node.input(0))}) : Value();
  });
}

}  // namespace dunnock
