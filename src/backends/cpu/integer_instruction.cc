#include "backends/cpu/integer_instruction.h"

#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

// These tables are too long for vector registers.
template <class In, class Out>
void look_up(const MapArgs& m) {
  const auto* table = static_cast<const Out*>(m.integer->table);
  const int64_t step = m.in[0].repeats ? 0 : 1;
  for (int64_t row = 0; row < m.rows; ++row) {
    const In* in = static_cast<const In*>(m.in[0].data) + row * m.in[0].pitch;
    Out* out = static_cast<Out*>(m.out) + row * m.out_pitch;
    for (int64_t i = 0, columns = m.columns; i < columns; ++i) out[i] = table[in[i * step]];
  }
}

MapFunction lookup_function(const Simd& simd, DType from, DType to) {
  if (is_byte(from)) return is_byte(to) ? simd.lookup : look_up<uint8_t, uint16_t>;
  return is_byte(to) ? look_up<uint16_t, uint8_t> : look_up<uint16_t, uint16_t>;
}

}  // namespace

int32_t flip_for(DType dtype) {
  return dtype == DType::i8 ? 0x80 : dtype == DType::i16 ? 0x8000 : 0;
}

Centring centring_for(DType dtype, int32_t zero, float factor) {
  return {flip_for(dtype), static_cast<float>(zero + flip_for(dtype)), factor};
}

Rounding rounding_for(const Grid& grid) {
  const int32_t flip = flip_for(grid.dtype);
  return {grid.zero + flip, grid.low + flip, grid.high + flip, flip};
}

IntegerParameters parameters_for(const Node& integer_binary) {
  const IntegerBinary& op = *integer_binary.as<IntegerBinary>();
  const auto term = [&](int i) {
    return centring_for(integer_binary.input(i).dtype(), op.terms[i].zero, op.terms[i].factor);
  };
  return {{term(0), term(1)}, rounding_for(op.output)};
}

bool IntegerInstruction::supports(const Node& node) {
  if (!node.as<Cast>())
    return node.as<Quantize>() || node.as<Dequantize>() || node.as<IntegerBinary>() || node.as<Lookup>();
  return node.output().dtype() == DType::f32 &&
         (is_narrow(node.input(0).dtype()) || node.input(0).dtype() == DType::i32);
}

IntegerInstruction::IntegerInstruction(const Target& target, const Node& node) {
  const Simd& simd = target.simd();
  const DType from = node.input(0).dtype();
  const DType to = node.output().dtype();
  if (const auto* grid = node.as<Quantize>()) {
    function = simd.quantize[size_of(to) / 2];
    parameters = {{{0, 0, grid->scale}}, rounding_for(*grid)};
    cost = 3;
  } else if (const auto* binary = node.as<IntegerBinary>()) {
    function = binary->multiplies ? simd.integer_mul : simd.integer_add;
    parameters = parameters_for(node);
    cost = 4;
  } else if (const auto* lookup = node.as<Lookup>()) {
    function = lookup_function(simd, from, to);
    table = target.terms->weights.elements_of(lookup->table);
    parameters.table = table.data();
    cost = function == simd.lookup ? 1 : simd.lanes;
  } else {
    const auto* op = node.as<Dequantize>();
    function = simd.dequantize[size_of(from) / 2];
    parameters.terms[0] = op != nullptr ? centring_for(from, op->zero, op->scale) : centring_for(from, 0, 1);
    cost = 1;
  }
}

}  // namespace dunnock::cpu
