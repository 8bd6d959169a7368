// Quantised ops. They stay in integers where the model does, since many NPUs have no floats. RESCALE rounds halves up
// and our own kernels round them to even, so a result may differ by one step.
#include <cmath>

#include "backends/tosa/lowering.h"

namespace dunnock::tosa {
namespace {

// As it is held. That of an op with several zero points has the last.
struct Grid {
  Grid(const Node& node, Value stored) : type(type_of(stored.dtype())), scale(node.attributes().real("scale")) {
    const int64_t bias = bias_of(stored.dtype());
    zero = node.attributes().integers("zero").back() - bias;
    low = node.attributes().integer("low") - bias;
    high = node.attributes().integer("high") - bias;
  }

  Tensor receive(Lowering& to, const Tensor& x, std::vector<double> factors, int64_t input_zero = 0) const {
    need(type == Type::i8, "it rescales to 8 bits only");
    const Tensor result = to.rescale(x, {type, std::move(factors), input_zero, zero});
    return low == INT8_MIN && high == INT8_MAX ? result : to.clamp(result, low, high);
  }

  Tensor round(Lowering& to, const Tensor& reals) const {
    const Tensor steps = to.clamp(scale == 1 ? reals : to.binary(Op::mul, reals, 1 / scale), low - zero, high - zero);
    const Tensor is_number = to.binary(Op::equal, steps, steps);
    return to.cast(to.binary(Op::add, to.cast(to.select(is_number, steps, to.scalar(steps, 0)), Type::i32), zero),
                   type);
  }

  Type type;
  double scale;
  int64_t zero;
  int64_t low;
  int64_t high;
};

Tensor bytes(Lowering& to, const Node& node, size_t index = 0) {
  need(plugin::size_of(node.input(index).dtype()) == 1, "it takes 8-bit values only");
  return to.operand(node, index);
}

int64_t uniform_zero(Value zeros) {
  const Node source = zeros.producer();
  if (source.op() == "dynamic_quantize" && source.attributes().integer("symmetric") != 0) return 0;
  const std::vector<double> all = numbers_of(zeros);
  need(std::ranges::count(all, all[0]) == std::ssize(all), "TOSA has one zero point for each tensor");
  return static_cast<int64_t>(all[0]) - bias_of(zeros.dtype());
}

Tensor dequantize(Lowering& to, const Node& node) {
  const Grid grid(node, node.input());
  return to.binary(Op::mul, to.binary(Op::sub, to.cast(to.operand(node), Type::f32), grid.zero), grid.scale);
}

// Between a dequantisation and this, a clamp or an average needs no floats. What they were lowered to is then dropped.
Tensor quantize(Lowering& to, const Node& node) {
  Grid grid(node, node.output());
  Node source = node.input().producer();
  const auto passes = [&](std::string_view op) { return to.has_lowered(source) && source.op() == op; };
  if (passes("clamp")) {
    const auto stored = [&](const char* bound) {
      return static_cast<int64_t>(std::clamp<double>(
          std::nearbyint(source.attributes().real(bound) / grid.scale) + grid.zero, grid.low, grid.high));
    };
    std::tie(grid.low, grid.high) = std::pair(stored("a"), stored("b"));
    source = source.input().producer();
  }
  const Node pool = source;
  if (passes("average_pool")) source = source.input().producer();
  if (!passes("dequantize") || grid.type != Type::i8) return grid.round(to, to.operand(node));
  const Grid from(source, source.input());
  const double factor = from.scale / grid.scale;
  if (factor > 1 || (from.type != Type::i8 && (from.zero != 0 || pool != source)))
    return grid.round(to, to.operand(node));
  const Tensor x = to.operand(source);
  return grid.receive(to, pool != source ? average_pool(to, pool, x, from.zero) : x, {factor}, from.zero);
}

Tensor layer(Lowering& to, const Node& node) {
  enum Input : uint8_t { kWeights = 1, kBias, kWeightZero, kMultiplier, kInputZero };
  const bool has_real_bias = node.input(kBias).dtype() == DNK_FLOAT32;
  Tensor sums =
      apply_layer(to, node,
                  {bytes(to, node, kWeights), has_real_bias ? to.zero_point(Type::i32) : to.operand(node, kBias),
                   uniform_zero(node.input(kInputZero)), uniform_zero(node.input(kWeightZero))});
  const Value y = node.output();
  if (y.dtype() == DNK_INT32) return sums;
  if (y.dtype() != DNK_FLOAT32 && !has_real_bias && node.input(kMultiplier).is_constant())
    return Grid(node, y).receive(to, sums, numbers_of(node.input(kMultiplier)));
  const auto by_channel = [&](Input input) {
    Ints shape(sums.rank(), 1);
    shape.back() = node.input(input).elements();
    return to.reshape(to.operand(node, input), shape);
  };
  Tensor reals = to.binary(Op::mul, to.cast(sums, Type::f32), by_channel(kMultiplier));
  if (has_real_bias) reals = to.binary(Op::add, reals, by_channel(kBias));
  return y.dtype() == DNK_FLOAT32 ? reals : Grid(node, y).round(to, reals);
}

Tensor integer_binary(Lowering& to, const Node& node) {
  const std::vector<double> factors = node.attributes().reals("factor");
  const Ints zeros = node.attributes().integers("zero");
  const auto term = [&](size_t i, double factor) {
    return to.rescale(bytes(to, node, i), {Type::i32, {factor}, zeros[i] - bias_of(node.input(i).dtype())});
  };
  const Grid grid(node, node.output());
  if (node.op() == "integer_mul")
    return grid.receive(to, to.binary(Op::mul, term(0, 1), term(1, 1)), {factors[0] * factors[1]});
  const double unit = 0x1p19 / std::max(factors[0], std::abs(factors[1]));
  return grid.receive(
      to,
      to.binary(factors[1] < 0 ? Op::sub : Op::add, term(0, factors[0] * unit), term(1, std::abs(factors[1]) * unit)),
      {1 / unit});
}

Tensor lookup(Lowering& to, const Node& node) {
  const Tensor x = bytes(to, node);
  const Value y = node.output();
  need(type_of(y.dtype()) == Type::i8, "TOSA's tables give 8 bits");
  const Ints by_pattern = node.attributes().integers("table");
  std::vector<double> entries;
  for (int64_t held = INT8_MIN; held <= INT8_MAX; ++held)
    entries.push_back(
        static_cast<double>(by_pattern[(held + bias_of(node.input().dtype())) & 255] - bias_of(y.dtype())));
  return to.add(Op::table, {x, to.numbers(Type::i8, {256}, entries)}, Type::i8, x.shape);
}

Tensor sum(Lowering& to, const Node& node) {
  const int64_t zero = node.attributes().integer("zero") - bias_of(node.input().dtype());
  return to.reduce(Op::reduce_sum, to.rescale(bytes(to, node), {Type::i32, {1}, zero}),
                   node.attributes().integers("axes"));
}

// The weights are as fine as int32 allows, both for their sum and for one of them times the number of steps.
Tensor softmax(Lowering& to, const Node& node) {
  const Grid grid(node, node.output());
  const double steps = std::round(1 / grid.scale);
  need(std::abs(steps * grid.scale - 1) < 1e-5 && steps <= 256 && node.input().dim(-1) <= 4096,
       "it has no integer softmax of this scale or length");
  const Tensor x = to.cast(bytes(to, node), Type::i32);
  const Ints last = {x.rank() - 1};
  const double unit = 0x1p30 / std::max(steps, static_cast<double>(x.shape.back()));
  std::vector<double> table;
  for (int distance = 0; distance < 256; ++distance)
    table.push_back(std::round(unit * std::exp(-distance * node.attributes().real("step"))));
  const Tensor distances = to.binary(Op::sub, to.reduce(Op::reduce_max, x, last), x);
  const Tensor weights = to.reshape(to.gather(to.numbers(Type::i32, {256}, table), 0, distances), x.shape);
  const Tensor total = to.reduce(Op::reduce_sum, weights, last);
  const Tensor scaled = to.binary(Op::add, to.binary(Op::mul, weights, steps), to.binary(Op::intdiv, total, 2));
  return grid.receive(to, to.binary(Op::intdiv, scaled, total), {1});
}

}  // namespace

Rules integer_rules() {
  return {{"quantize", quantize},
          {"dequantize", dequantize},
          {"integer_matmul", layer},
          {"integer_conv", layer},
          {"integer_conv_transpose", layer},
          {"integer_add", integer_binary},
          {"integer_mul", integer_binary},
          {"lookup", lookup},
          {"integer_sum", sum},
          {"integer_softmax", softmax}};
}

}  // namespace dunnock::tosa
