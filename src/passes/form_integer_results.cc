// A quantisation joins the operation in front of it, where that then goes from integers to integers.
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "eval/parts.h"
#include "graph/rewrite.h"
#include "ops/activation.h"
#include "ops/constants.h"
#include "ops/integer_layers.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/resize.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "passes/quantized_pattern.h"

namespace dunnock {
namespace {

// The longest function that becomes a table.
constexpr size_t kMaxTabulatedNodes = 48;
// The inner results of so many entries stay in the cache.
constexpr int64_t kTablePart = 8192;

// Keeps a sum of two terms far within 32 bits.
constexpr float kMaxFactor = 1 << 16;

Grid in_steps(Grid grid) {
  grid.scale = 1;
  return grid;
}

// False for the functions whose last bits differ between backends.
bool is_exact(const Node& node) {
  if (const auto* op = node.as<Unary>()) return op->kind <= UnaryKind::sqrt;
  if (const auto* op = node.as<Activation>()) return op->kind == ActivationKind::clamp;
  return !node.as<Binary>() || node.as<Binary>()->kind <= BinaryKind::max;
}

template <class T>
ConstantPtr all_values() {
  static const ConstantPtr constant = [] {
    const Tensor values({dtype_of<T>(), {std::numeric_limits<T>::max() + 1}});
    std::iota(values.values<T>().begin(), values.values<T>().end(), T{0});
    return Constant::of(values);
  }();
  return constant;
}

// Evaluates an element-wise function of one narrow tensor for each of its bit patterns.
class Tabulator {
 public:
  // Absent if the node is no such function.
  Value lookup_for(const Node& node) {
    const Value table = entries_of(node);
    // A table for 16 bits is slow to make and to read, so it only stands in for an inexact function.
    if (!table || !source_ || (is_exact_ && !is_byte(source_.dtype()))) return {};
    return add_node(std::make_shared<Lookup>(in_parts(constant_of(table), kTablePart)), {source_}).output();
  }

 private:
  Value entries_of(const Node& node) {
    if (!is_elementwise(node) || ++nodes_ > kMaxTabulatedNodes) return {};
    is_exact_ &= is_exact(node);
    Values operands = node.operands();
    for (Value& operand : operands) {
      if (!tables_.contains(operand)) tables_.emplace(operand, entries_of(operand));
      operand = tables_[operand];
      if (!operand) return {};
    }
    return add_node(node.shared_op(), operands).output();
  }

  Value entries_of(Value value) {
    if (is_constant(value)) return value.elements() == 1 ? reshape(value, {1}) : Value();
    if (!is_narrow(value.dtype()) || (produced_by<Lookup>(value) && is_byte(operand(value).dtype()))) {
      return entries_of(value.producer());
    }
    if (source_) return {};
    source_ = value;
    return cast(value.graph().add_constant(is_byte(value.dtype()) ? all_values<uint8_t>() : all_values<uint16_t>()),
                value.dtype());
  }

  std::unordered_map<Value, Value, ValueHash> tables_;
  Value source_;
  size_t nodes_ = 0;
  bool is_exact_ = true;
};

Value integer_binary(Value y, const Grid& grid) {
  const auto* op = produced_by<Binary>(y);
  if (op == nullptr || op->kind > BinaryKind::mul) return {};
  const std::optional<Dequantized> a = as_dequantized(operand(y, 0));
  const std::optional<Dequantized> b = as_dequantized(operand(y, 1));
  if (!a || !b || !is_byte(a->grid.dtype) || !is_byte(b->grid.dtype)) return {};
  const bool multiplies = op->kind == BinaryKind::mul;
  const float first = a->grid.scale / grid.scale;
  const float second = multiplies ? b->grid.scale : b->grid.scale / grid.scale;
  if (!Grid::takes_scale(first) || !Grid::takes_scale(second) || std::max(first, second) > kMaxFactor) return {};
  return apply<IntegerBinary>({multiplies,
                               {{first, a->grid.zero}, {op->kind == BinaryKind::sub ? -second : second, b->grid.zero}},
                               in_steps(grid)},
                              {a->stored, b->stored});
}

Value integer_softmax(Value y, const Grid& grid) {
  const auto* op = produced_by<Softmax>(y);
  if (op == nullptr || op->logarithmic) return {};
  const Product logits = as_scaled(operand(y));
  const std::optional<Dequantized> x = as_dequantized(logits.factors[0]);
  if (!x || !is_byte(x->grid.dtype) || !Grid::takes_scale(logits.scale * x->grid.scale)) return {};
  const IntegerSoftmaxAttributes integer = {static_cast<float>(logits.scale * x->grid.scale), grid};
  return move_axis(apply<IntegerSoftmax>(integer, {move_axis(x->stored, op->axis, -1)}), -1, op->axis);
}

Value integer_resize(Value y, const Grid& grid) {
  const auto* op = produced_by<Resize>(y);
  const std::optional<Dequantized> x = op != nullptr ? as_dequantized(operand(y)) : std::nullopt;
  // It rounds to the input's grid, which would show on a finer one.
  if (!x || !is_byte(x->grid.dtype) || grid.scale < x->grid.scale) return {};
  Resize::AxisTaps all = op->taps;
  for (std::shared_ptr<const Taps>& axis : all) {
    if (!axis || axis->per_output == 1) continue;
    if (axis->per_output != 2) return {};
    Taps taps = *axis;
    for (size_t i = 0; i < taps.weights.size(); i += 2) {
      if (!is_near(taps.weights[i] + taps.weights[i + 1], 1)) return {};
      taps.weights[i] = std::ldexp(std::nearbyint(std::ldexp(taps.weights[i], kResizeWeightBits)), -kResizeWeightBits);
      taps.weights[i + 1] = 1 - taps.weights[i];
    }
    axis = std::make_shared<Taps>(std::move(taps));
  }
  const Value resized = apply<Resize>(all, {x->stored});
  if (grid == x->grid) return resized;
  return Tabulator().lookup_for(quantize(apply<Dequantize>(x->grid, {resized}), grid).producer());
}

Value requantized_layer(Value y, const Grid& grid) {
  const auto* op = produced_by<IntegerLayer>(y);
  if (op == nullptr || uses_of(y).size() > 1) return {};
  IntegerOperands operands = IntegerOperands::of(y.producer());
  operands.multiplier = operands.multiplier / grid.scale;
  if (operands.bias.dtype() == DType::f32) operands.bias = operands.bias / grid.scale;
  return integer_layer(op->layer, operands, in_steps(grid));
}

Value as_integer_result(Node& node) {
  const auto* op = node.as<Quantize>();
  if (op == nullptr) return {};
  const Value y = node.input(0);
  if (const Value stored = without_round_trip(y, *op)) return stored;
  if (const Value looked_up = Tabulator().lookup_for(node)) return looked_up;
  for (const auto rule : {requantized_layer, integer_binary, integer_softmax, integer_resize}) {
    if (const Value result = is_byte(op->dtype) ? rule(y, *op) : Value()) return result;
  }
  return {};
}

}  // namespace

bool form_integer_results(Graph& graph) {
  return rewrite_nodes(graph, as_integer_result);
}

}  // namespace dunnock
