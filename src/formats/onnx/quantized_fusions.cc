// The operators of com.microsoft that ONNX Runtime's quantisers write.
#include "core/axes.h"
#include "eval/known.h"
#include "formats/onnx/quantization.h"
#include "formats/sub_byte.h"
#include "ops/coded.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

// The default domain's operator of the same name, between this node's scales.
template <size_t kOperands>
Value on_reals(const Call& n) {
  const bool is_channels_last = n.flag("channels_last");
  Values operands;
  for (size_t i = 0; i < kOperands; ++i) operands.push_back(real_input(n, 3 * i));
  if (is_channels_last) operands[0] = to_channels_first(operands[0]);
  const Value y = n.lower_as(n.op_type().substr(std::string_view("QLinear").size()), operands)[0];
  return stored_output(n, is_channels_last ? to_channels_last(y) : y, 3 * kOperands, n.input(0).dtype());
}

// Before opset 13, softmax takes all axes from `axis` on together.
Value qlinear_softmax(const Call& n) {
  const Value x = real_input(n, 0);
  const int axis = normalize_axis(n.integer("axis", -1), x.rank());
  const Value rows = n.integer("opset") < 13 ? reshape(x, x.shape().range(0, axis) + Dims{-1}) : x;
  return stored_output(n, reshape(softmax(rows, axis), x.shape()), 3, n.input(0).dtype());
}

Value qlinear_concat(const Call& n) {
  Values parts;
  for (size_t i = 2; i < n.inputs().size(); i += 3) parts.push_back(real_input(n, i));
  return stored_output(n, concat(parts, n.integer("axis")), 0, DType::u8);
}

Value qlinear_where(const Call& n) {
  return stored_output(n, select(n.input(0), real_input(n, 1), real_input(n, 4)), 7, n.input(1).dtype());
}

Value qgemm(const Call& n) {
  const Value a = real_input(n, 0);
  const Value b = real_input(n, 3, {n.flag("transB") ? 0 : 1});
  Value y = matmul(n.flag("transA") ? transpose(a, {1, 0}) : a, n.flag("transB") ? transpose(b, {1, 0}) : b);
  if (n.optional(6)) y = y + cast(n.input(6), DType::f32) * (n.input(1) * n.input(4));
  if (n.real("alpha", 1) != 1) y = y * n.real("alpha");
  return n.optional(7) ? stored_output(n, y, 7, n.input(0).dtype()) : y;
}

Value scaled_sums(Value sums, Value a_scale, Value b_scale, Value bias) {
  const Value y = cast(sums, DType::f32) * (cast(a_scale, DType::f32) * cast(b_scale, DType::f32));
  return bias ? cast(y, bias.dtype()) + bias : cast(y, b_scale.dtype());
}

Value dynamic_quantize_matmul(const Call& n) {
  const Values a = dynamic_quantize(n.input(0), 0);
  return scaled_sums(integer_matmul(a[0], a[2], n.input(1), n.optional(3)), reshape(a[1], {}), n.input(2),
                     n.optional(4));
}

Value matmul_integer_to_float(const Call& n) {
  return scaled_sums(integer_matmul(n.input(0), n.optional(4), n.input(1), n.optional(5)), n.input(2), n.input(3),
                     n.optional(6));
}

// Its weights are [directions, inputs, gates], with scales for each direction or for each gate's unit too.
Values dynamic_quantize_lstm(const Call& n) {
  Values operands = n.inputs();
  operands.resize(8);
  for (const size_t i : {1, 2}) {
    const auto lined_up = [&](Value x) { return reshape(x, {n.input(i).dim(0), 1, -1}); };
    const Coded weights = Coded::with_broadcast(n.input(i), lined_up(n.input(6 + 2 * i)), lined_up(n.input(7 + 2 * i)));
    operands[i] = transpose(weights.decoded(), {0, 2, 1});
  }
  return n.lower_as("LSTM", operands);
}

// The first `count` codes of each of the packed rows.
Value unpacked_rows(Value packed, int bits, int64_t rows, int64_t count) {
  if (!is_constant(packed)) unsupported("packed weights that are not constant are not supported");
  require(packed.dtype() == DType::u8 && packed.elements() % rows == 0, "{} does not hold {} rows", packed.type(),
          rows);
  const TensorType type = {DType::u8, {rows, packed.elements() / rows * 8 / bits}};
  return slice(packed.graph().add_constant(unpack_codes(constant_of(packed), bits, type)), 1, 0, count);
}

Value matmul_n_bits(const Call& n) {
  const int64_t bits = n.integer("bits", 4);
  const int64_t outputs = n.integer("N");
  const int64_t block = n.integer("block_size");
  if (bits != 2 && bits != 4 && bits != 8) unsupported("weights of {} bits are not supported", bits);
  if (n.optional(4)) unsupported("group indices (g_idx) are not supported");
  require(outputs > 0 && block > 0, "N and block_size must be positive");
  const Value codes = unpacked_rows(n.input(1), static_cast<int>(bits), outputs, n.integer("K"));
  const Value scales = reshape(cast(n.input(2), DType::f32), {outputs, -1});
  const Value given = n.optional(3);
  const Value zeros = !given                    ? full(n.graph(), DType::u8, {1, 1}, 1 << (bits - 1))
                      : is_float(given.dtype()) ? reshape(given, scales.shape())
                                                : unpacked_rows(given, static_cast<int>(bits), outputs, scales.dim(1));
  const Value x = n.input(0);
  const Value rows = reshape(cast(x, DType::f32), {x.shape().product(0, x.rank() - 1), x.dim(-1)});
  const Value y = apply<BlockMatMul>({{1, block}, static_cast<int>(bits), n.integer("accuracy_level", 0) == 4},
                                     {rows, codes, scales, zeros});
  const Value biased = n.optional(5) ? y + cast(n.input(5), DType::f32) : y;
  return cast(reshape(biased, x.shape().with(x.rank() - 1, outputs)), x.dtype());
}

}  // namespace

Operators quantized_fused_operators() {
  return {
      {"com.microsoft.DynamicQuantizeLSTM", dynamic_quantize_lstm,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits, "K N accuracy_level bits block_size"},
      {"com.microsoft.QGemm", qgemm, "alpha transA transB"},
      {"com.microsoft.QLinearAdd", on_reals<2>},
      {"com.microsoft.QLinearAveragePool", on_reals<1>,
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
      {"com.microsoft.QLinearConcat", qlinear_concat, "axis"},
      {"com.microsoft.QLinearGlobalAveragePool", on_reals<1>, "channels_last"},
      {"com.microsoft.QLinearLeakyRelu", on_reals<1>, "alpha"},
      {"com.microsoft.QLinearMul", on_reals<2>},
      {"com.microsoft.QLinearSigmoid", on_reals<1>},
      {"com.microsoft.QLinearSoftmax", qlinear_softmax, "axis opset"},
      {"com.microsoft.QLinearWhere", qlinear_where},
  };
}

}  // namespace dunnock::onnx
