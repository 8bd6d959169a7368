// Element-wise operators and reductions.
#include <cmath>

#include "core/axes.h"
#include "formats/plain_lowerings.h"
#include "formats/tflite/operator.h"
#include "ops/activation.h"
#include "ops/reduce.h"

namespace dunnock::tflite {
namespace {

template <BinaryKind kKind, class Options>
Value combine_and_activate(const Call& n) {
  return activate(combine<kKind>(n), n.options<Options>().fused_activation_function());
}

Value convert(const Call& n) {
  return cast(n.input(0), n.output_dtype());
}

// Quantised operands arrive as reals, and real results are stored as their tensors say. That leaves fp16 to widen.
Value as_real(const Call& n) {
  require(is_float(n.input(0).dtype()), "its input has no scale");
  return cast(n.input(0), DType::f32);
}

// The first version lets a vector choose between whole rows.
Value select_rows(const Call& n) {
  const Value condition = n.input(0);
  const Shape shape = condition.shape() + Dims::filled(std::max(n.input(1).rank() - condition.rank(), 0), 1);
  return select(reshape(condition, shape), n.input(1), n.input(2));
}

Value leaky_relu(const Call& n) {
  return prelu(n.input(0), scalar_like(n.input(0), n.options<schema::LeakyReluOptions>().alpha()));
}

Value gelu_either(const Call& n) {
  return n.options<schema::GeluOptions>().approximate() ? gelu_tanh(n.input(0)) : gelu(n.input(0));
}

template <ReduceKind kKind>
Value reduction(const Call& n) {
  const Value x = n.input(0);
  Dims axes;
  for (const int64_t given : n.dims(1)) {
    // An axis may be named twice.
    if (x.rank() > 0 && !axes.contains(normalize_axis(given, x.rank())))
      axes.push_back(normalize_axis(given, x.rank()));
  }
  const Value reduced = drop_axes(reduce(kKind, x, axes), axes, n.options<schema::ReducerOptions>().keep_dims());
  return kKind >= ReduceKind::arg_max || !n.is_quantized(0) ? cast(reduced, n.output_dtype()) : reduced;
}

Value running_sum(const Call& n) {
  const auto& options = n.options<schema::CumsumOptions>();
  return cumulative(CumulativeKind::sum, n.input(0), n.integer(1), options.exclusive(), options.reverse());
}

// The number of boundaries at or below each element.
Value bucketize(const Call& n) {
  const auto* stored = n.options<schema::BucketizeOptions>().boundaries();
  const std::vector<float> list =
      stored != nullptr ? std::vector<float>(stored->begin(), stored->end()) : std::vector<float>();
  const Value boundaries = cast(n.graph().add_constant(Tensor::from({std::ssize(list)}, list)), DType::f64);
  return squeeze(
      reduce_sum(cast(less_equal(boundaries, unsqueeze(cast(n.input(0), DType::f64), -1)), DType::i32), {-1}), -1);
}

// Rounds to a grid over the range, which is shifted so that zero is on it.
Value fake_quantize(const Call& n) {
  const auto& options = n.options<schema::FakeQuantOptions>();
  const float steps = std::ldexp(1.0f, std::clamp(options.num_bits(), 1, 32)) - (options.narrow_range() ? 2 : 1);
  const float scale = (options.max() - options.min()) / steps;
  const float low = -std::round(std::clamp(-options.min() / scale, 0.0f, steps)) * scale;
  return floor((clamp(n.input(0), low, low + steps * scale) - low) / scale + 0.5) * scale + low;
}

}  // namespace

Operators math_operators() {
  using enum UnaryKind;
  using B = BinaryKind;
  return {
      {"ABS", map<abs>},
      {"ADD", combine_and_activate<B::add, schema::AddOptions>},
      {"ADD_N", combine<B::add>},
      {"ARG_MAX", reduction<ReduceKind::arg_max>},
      {"ARG_MIN", reduction<ReduceKind::arg_min>},
      {"ATAN2", combine<B::atan2>},
      {"BITWISE_XOR", combine<B::bit_xor>},
      {"BUCKETIZE", bucketize},
      {"CAST", convert},
      {"CUMSUM", running_sum},
      {"FAKE_QUANT", fake_quantize},
      {"CEIL", map<ceil>},
      {"COS", map<cos>},
      {"DEQUANTIZE", as_real},
      {"QUANTIZE", as_real},
      {"DIV", combine_and_activate<B::div, schema::DivOptions>},
      {"ELU", [](const Call& n) { return elu(n.input(0), 1); }},
      {"EQUAL", combine<B::equal>},
      {"EXP", map<exp>},
      {"FLOOR", map<floor>},
      {"FLOOR_DIV", combine<B::floor_div>},
      {"FLOOR_MOD", combine<B::floor_mod>},
      {"GELU", gelu_either},
      {"GREATER", [](const Call& n) { return less(n.input(1), n.input(0)); }},
      {"GREATER_EQUAL", [](const Call& n) { return less_equal(n.input(1), n.input(0)); }},
      {"HARD_SWISH", call<hard_swish>},
      {"LEAKY_RELU", leaky_relu},
      {"LESS", combine<B::less>},
      {"LESS_EQUAL", combine<B::less_equal>},
      {"LOG", map<log>},
      {"LOGICAL_AND", combine<B::bit_and>},
      {"LOGICAL_NOT", map<bit_not>},
      {"LOGICAL_OR", combine<B::bit_or>},
      {"LOGISTIC", map<sigmoid>},
      {"MAXIMUM", combine<B::max>},
      {"MEAN", reduction<ReduceKind::mean>},
      {"MINIMUM", combine<B::min>},
      {"MUL", combine_and_activate<B::mul, schema::MulOptions>},
      {"NEG", map<neg>},
      {"NOT_EQUAL", [](const Call& n) { return logical_not(combine<B::equal>(n)); }},
      {"POW", combine<B::pow>},
      {"PRELU", [](const Call& n) { return prelu(n.input(0), n.input(1)); }},
      {"REDUCE_ALL", reduction<ReduceKind::min>},
      {"REDUCE_ANY", reduction<ReduceKind::max>},
      {"REDUCE_MAX", reduction<ReduceKind::max>},
      {"REDUCE_MIN", reduction<ReduceKind::min>},
      {"REDUCE_PROD", reduction<ReduceKind::product>},
      {"RELU", call<relu>},
      {"RELU6", [](const Call& n) { return clamp(n.input(0), 0, 6); }},
      {"RELU_0_TO_1", [](const Call& n) { return clamp(n.input(0), 0, 1); }},
      {"RELU_N1_TO_1", [](const Call& n) { return clamp(n.input(0), -1, 1); }},
      {"RIGHT_SHIFT", combine<B::shift_right>},
      {"ROUND", map<round>},
      {"RSQRT", [](const Call& n) { return 1 / unary(sqrt, n.input(0)); }},
      {"SELECT", select_rows},
      {"SELECT_V2", [](const Call& n) { return select(n.input(0), n.input(1), n.input(2)); }},
      {"SIGN", map<sign>},
      {"SIN", map<sin>},
      {"SQRT", map<sqrt>},
      {"SQUARE", call<square>},
      {"SQUARED_DIFFERENCE", [](const Call& n) { return square(n.input(0) - n.input(1)); }},
      {"SUB", combine_and_activate<B::sub, schema::SubOptions>},
      {"SUM", reduction<ReduceKind::sum>},
      {"TANH", map<tanh>},
  };
}

}  // namespace dunnock::tflite
