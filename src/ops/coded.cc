#include "ops/coded.h"

#include "core/axes.h"
#include "core/check.h"
#include "core/integer.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// Importers put a few views between weights and their layer, and never more.
constexpr int kMaxViews = 8;
// The gates of an LSTM.
constexpr size_t kMaxParts = 4;

std::optional<Coded> find_codes(Value value, int views);

// The one axis along which the parameters vary, or -1 if there are none or several.
int varying_axis(const Coded& coded) {
  for (int axis = 0; axis < coded.codes.rank(); ++axis) {
    if (coded.block[axis] == 1 && coded.codes.dim(axis) > 1 && coded.varies_only_along(axis)) return axis;
  }
  return -1;
}

std::optional<Coded> reshaped(const Coded& coded, const Shape& shape) {
  Shape parameters = Shape::filled(shape.size(), 1);
  if (!coded.varies_only_along(-1)) {
    const int from = varying_axis(coded);
    if (from < 0) return std::nullopt;
    const AroundAxis around(coded.codes.shape(), from);
    int to = 0;
    while (to < shape.size() && (shape.product(0, to) != around.outer || shape[to] != around.length)) ++to;
    if (to == shape.size()) return std::nullopt;
    parameters[to] = around.length;
  }
  const auto moved = [&](Value x) {
    return !x ? x : reshape(x, x.elements() == 1 ? Shape::filled(shape.size(), 1) : parameters);
  };
  Coded result = Coded::with_broadcast(reshape(coded.codes, shape), moved(coded.scales), moved(coded.zeros));
  result.bits = coded.bits;
  return result;
}

std::optional<Coded> joined(const Node& node, int axis, int views) {
  Values lists[3];
  for (const Value input : node.inputs()) {
    const std::optional<Coded> part = is_constant(input) ? find_codes(input, views / 2) : std::nullopt;
    if (!part || !part->scales || !part->varies_only_along(axis)) return std::nullopt;
    if (!lists[0].empty() && part->codes.dtype() != lists[0][0].dtype()) return std::nullopt;
    const Shape line = Shape::filled(input.rank(), 1).with(axis, input.dim(axis));
    lists[0].push_back(part->codes);
    lists[1].push_back(broadcast(spread_over_blocks(part->scales, part->block, line), line));
    lists[2].push_back(cast(broadcast(spread_over_blocks(part->zeros, part->block, line), line), part->codes.dtype()));
  }
  return Coded::with_broadcast(concat(lists[0], axis), concat(lists[1], axis), concat(lists[2], axis));
}

// The 8-bit or 16-bit tensor that an int32 one is a cast of.
Value before_widening(Value value) {
  const bool fits = produced_by<Cast>(value) && is_narrow(value.producer().input(0).dtype());
  return fits && value.dtype() == DType::i32 ? value.producer().input(0) : Value();
}

std::optional<Coded> find_source(Value value) {
  const Node& node = value.producer();
  const auto single = [&](DType dtype, double number) {
    return full(value.graph(), dtype, Shape::filled(value.rank(), 1), number);
  };
  if (const auto* op = node.as<Dequantize>(); op != nullptr && is_narrow(op->dtype)) {
    return Coded::with_broadcast(node.input(0), single(DType::f32, op->scale), single(op->dtype, op->zero));
  }
  if (const auto* op = node.as<DequantizeBlocks>(); op != nullptr && is_narrow(node.input(0).dtype())) {
    return Coded{node.input(0), node.input(1), node.input(2), op->block, op->bits};
  }
  if (const Value codes = before_widening(value)) return Coded::with_broadcast(codes, {}, single(codes.dtype(), 0));
  if (const auto* op = node.as<Binary>(); op == nullptr || op->kind != BinaryKind::sub) return std::nullopt;
  const Value codes = before_widening(node.input(0));
  const Value zeros = before_widening(node.input(1));
  if (!codes || !zeros || codes.dtype() != zeros.dtype() || codes.shape() != value.shape()) return std::nullopt;
  return Coded::with_broadcast(codes, {}, zeros);
}

std::optional<Coded> find_codes(Value value, int views) {
  if (value.elements() == 0 || views < 0) return std::nullopt;
  const Node& node = value.producer();
  if (const auto* op = node.as<Concat>()) {
    return views > 0 && node.inputs().size() <= kMaxParts ? joined(node, op->axis, views) : std::nullopt;
  }
  const bool negates = node.as<Unary>() && node.as<Unary>()->kind == UnaryKind::neg && node.is_constant();
  if (!negates && !node.as<Transpose>() && !node.as<Reshape>()) return find_source(value);
  std::optional<Coded> coded = find_codes(node.input(0), views - 1);
  if (!coded || (negates && !coded->scales)) return std::nullopt;
  if (node.as<Reshape>()) return reshaped(*coded, value.shape());
  if (!negates) return coded->transposed(node.as<Transpose>()->order);
  coded->scales = -coded->scales;
  return coded;
}

}  // namespace

Value spread_over_blocks(Value parameters, const Dims& block, const Shape& shape) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (parameters.dim(axis) == 1 || block[axis] == 1) continue;
    parameters = gather(parameters, iota(parameters.graph(), shape[axis]) / static_cast<double>(block[axis]), axis);
  }
  return parameters;
}

Types DequantizeBlocks::infer(Inputs inputs) const {
  const Shape& shape = inputs[0].shape();
  require(is_integer(inputs[0].dtype()) && inputs[1].dtype() == DType::f32, "cannot dequantise {} with scales of {}",
          inputs[0].dtype(), inputs[1].dtype());
  for (const Value parameters : inputs.subspan(1)) {
    bool fits = parameters.rank() == shape.size();
    for (int axis = 0; fits && axis < shape.size(); ++axis) {
      fits =
          parameters.dim(axis) == 1 || (block[axis] > 0 && parameters.dim(axis) == ceil_div(shape[axis], block[axis]));
    }
    require(fits, "scales or zero points of shape {} do not fit {} in blocks of {}", parameters.shape(), shape, block);
  }
  return {{DType::f32, shape}};
}

Values DequantizeBlocks::decompose(Inputs inputs) const {
  const auto spread = [&](Value x) { return spread_over_blocks(cast(x, DType::f32), block, inputs[0].shape()); };
  return {(cast(inputs[0], DType::f32) - spread(inputs[2])) * spread(inputs[1])};
}

Types BlockMatMul::infer(Inputs inputs) const {
  const Value x = inputs[0];
  const TensorType weights = DequantizeBlocks(*this).infer(inputs.subspan(1))[0];
  require(x.dtype() == DType::f32 && weights.shape.size() == 2 && x.dim(-1) == weights.shape[1],
          "cannot multiply {} by {} transposed", x.type(), weights);
  return {{DType::f32, x.shape().with(x.rank() - 1, weights.shape[0])}};
}

Values BlockMatMul::decompose(Inputs inputs) const {
  return {dense(inputs[0], DequantizeBlocks(*this).decompose(inputs.subspan(1))[0])};
}

Coded Coded::with_broadcast(Value codes, Value scales, Value zeros) {
  Dims block = codes.shape();
  for (int axis = 0; axis < block.size(); ++axis) {
    if (zeros.dim(axis) != 1 || (scales && scales.dim(axis) != 1)) block[axis] = 1;
  }
  return {codes, scales, zeros, block};
}

Value Coded::decoded() const {
  if (!scales) return cast(codes, DType::i32) - cast(zeros, DType::i32);
  return apply<DequantizeBlocks>({block, bits}, {codes, scales, zeros});
}

bool Coded::varies_only_along(int axis) const {
  for (int other = 0; other < block.size(); ++other) {
    if (other != axis && block[other] < codes.dim(other)) return false;
  }
  return true;
}

Coded Coded::transposed(const Dims& order) const {
  return {transpose(codes, order), scales ? transpose(scales, order) : scales, transpose(zeros, order),
          permute(block, order), bits};
}

std::optional<Coded> as_coded(Value value) {
  return find_codes(value, kMaxViews);
}

}  // namespace dunnock
