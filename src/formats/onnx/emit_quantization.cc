// Quantisation to and from 8 bits as ONNX operators.
#include "core/element.h"
#include "eval/known.h"
#include "formats/onnx/emitter.h"
#include "ops/coded.h"
#include "ops/quantize.h"

namespace dunnock::onnx {
namespace {

std::string_view emit_grid(const Emitter& out, std::string_view op_type, const Grid& grid) {
  if (!is_byte(grid.dtype) || grid != Grid::of(grid.dtype, grid.scale, grid.zero)) return "";
  const Tensor zero({grid.dtype, {}});
  store_element<int64_t>(grid.dtype, zero.data(), 0, grid.zero);
  return out.add(op_type, {out.inputs[0], out.editor.constant("scale", Tensor::from<float>({}, {grid.scale})),
                           out.editor.constant("zero_point", zero)});
}

std::string_view emit_channels(const Emitter& out) {
  const std::optional<Coded> coded = as_coded(out.node.output());
  for (int axis = 0; coded && is_byte(coded->codes.dtype()) && axis < coded->codes.rank(); ++axis) {
    if (!coded->varies_only_along(axis) || coded->block[axis] != 1 || !is_constant(coded->scales) ||
        !is_constant(coded->zeros))
      continue;
    const auto vector = [&](Value x) { return constant_of(broadcast(reshape(x, {-1}), {coded->codes.dim(axis)})); };
    return out.add("DequantizeLinear",
                   {out.inputs[0], out.editor.constant("scales", vector(coded->scales)),
                    out.editor.constant("zero_points", vector(coded->zeros))},
                   {int_attribute("axis", axis)});
  }
  return "";
}

}  // namespace

std::string_view emit_quantization(const Emitter& out) {
  if (const auto* op = out.node.as<Quantize>()) return emit_grid(out, "QuantizeLinear", *op);
  if (const auto* op = out.node.as<Dequantize>()) return emit_grid(out, "DequantizeLinear", *op);
  return out.node.as<DequantizeBlocks>() ? emit_channels(out) : "";
}

}  // namespace dunnock::onnx
