#include "formats/tflite/quantization.h"

#include "core/check.h"
#include "ops/coded.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace dunnock::tflite {
namespace {

// These take the stored integers, whatever their scales say.
constexpr std::string_view kOnStoredValues[] = {
    // clang-format off
    "ASSIGN_VARIABLE", "BITCAST", "BROADCAST_TO", "CAST", "DENSIFY", "DEPTH_TO_SPACE", "DYNAMIC_UPDATE_SLICE",
    "EXPAND_DIMS", "FILL", "GATHER", "GATHER_ND", "IF", "MIRROR_PAD", "PACK", "RANK", "RESHAPE", "REVERSE_SEQUENCE",
    "REVERSE_V2", "SHAPE", "SLICE", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE",
    "TOPK_V2", "TRANSPOSE", "UNIQUE", "UNPACK", "WHILE", "ZEROS_LIKE",
    // clang-format on
};

// Where a layer has its input and its bias. Its weights come second.
struct LayerInputs {
  std::string_view name;
  size_t input;
  size_t bias;
};
constexpr LayerInputs kLayers[] = {
    {"CONV_2D", 0, 2}, {"DEPTHWISE_CONV_2D", 0, 2}, {"FULLY_CONNECTED", 0, 2}, {"TRANSPOSE_CONV", 2, 3}};

Value dequantized(const FileTensor& tensor, Value stored) {
  const Coding& coding = *tensor.coding;
  if (!is_constant(stored) || (tensor.info.quantization && size_of(stored.dtype()) <= 4)) {
    const Grid grid = grid_of(tensor);
    return dequantize(stored, grid.scale, grid.zero);
  }
  Graph& graph = stored.graph();
  const auto along = [&](const Tensor& list) {
    const Value vector = graph.add_constant(list);
    return stored.rank() > 0 ? along_axis(vector, coding.axis, stored.rank()) : reshape(vector, {});
  };
  return Coded{stored, along(coding.scales()), along(coding.zeros(tensor.info.dtype)),
               coding.stored->scale()->size() > 1 ? stored.shape().with(coding.axis, 1) : stored.shape(), coding.bits}
      .decoded();
}

}  // namespace

Grid grid_of(const FileTensor& tensor) {
  const std::optional<Quantization>& found = tensor.info.quantization;
  if (found) return Grid::of(tensor.info.dtype, found->scale, found->zero_point);
  require(tensor.coding, "tensor '{}' has no scale", tensor.info.name);
  const Tensor scales = tensor.coding->scales();
  if (scales.elements() > 1)
    unsupported("tensor '{}' has a scale for each channel, as only weights may", tensor.info.name);
  fail("tensor '{}' has the scale {}, but a scale must be positive; convert the model again", tensor.info.name,
       scales.values<float>()[0]);
}

Values real_operands(const FileGraph& graph, const FileOperator& op, Values stored) {
  const auto tensor = [&](size_t input) { return op.inputs[input] >= 0 ? &graph.tensors[op.inputs[input]] : nullptr; };
  const auto is_coded = [&](size_t input) { return input < stored.size() && tensor(input) && tensor(input)->coding; };
  if (std::ranges::contains(kOnStoredValues, op.type)) return stored;
  const LayerInputs* layer = std::ranges::find(kLayers, op.type, &LayerInputs::name);
  const bool is_layer = layer != std::end(kLayers) && is_coded(1);
  const bool is_recurrent = op.type.ends_with("LSTM") || op.type.ends_with("RNN");
  for (size_t i = 0; i < stored.size(); ++i) {
    // Shapes and axes are plain integers, even where an old converter gave them a scale.
    if (!is_coded(i) || !(is_narrow(stored[i].dtype()) || is_recurrent || op.type == "DEQUANTIZE")) continue;
    // Old dynamic-range files declare their symmetric int8 weights as uint8.
    const bool is_misdeclared = (is_layer || is_recurrent) && !is_coded(is_layer ? layer->input : 0) &&
                                stored[i].dtype() == DType::u8 && tensor(i)->constant && tensor(i)->info.quantization &&
                                grid_of(*tensor(i)).zero == 0;
    stored[i] = is_misdeclared ? dequantize(bitcast(stored[i], DType::i8), grid_of(*tensor(i)).scale, 0)
                               : dequantized(*tensor(i), stored[i]);
  }
  // An integer bias is in steps of the sums, whatever its own scale says.
  if (is_layer && layer->bias < stored.size() && stored[layer->bias] && is_integer(stored[layer->bias].dtype())) {
    const Value steps = stored[1].graph().add_constant(tensor(1)->coding->scales());
    require(is_coded(layer->input), "an integer bias does not fit a float input");
    stored[layer->bias] = cast(stored[layer->bias], DType::f32) * (steps * grid_of(*tensor(layer->input)).scale);
  }
  return stored;
}

Value stored_result(const FileTensor& tensor, Value result) {
  if (result.dtype() != DType::f32 || !is_narrow(tensor.info.dtype)) return result;
  return quantize(result, grid_of(tensor));
}

Value dynamic_range_layer(Lowering& lowering, Value x, Value weights, int axis, bool symmetric,
                          const std::function<Value(Value, Value)>& layer) {
  std::optional<Coded> coded = x.dtype() == DType::f32 && x.elements() > 0 ? as_coded(weights) : std::nullopt;
  if (!coded || lowering.training() || !is_byte(coded->codes.dtype()) || !coded->varies_only_along(0))
    return layer(x, weights);
  const Value weight_scales = reshape(std::exchange(coded->scales, {}), {-1});
  const Values found = dynamic_quantize(x, axis, symmetric);
  const Value zero = symmetric ? scalar_like(found[0], 128) : found[2];
  const Value sums = layer(Coded::with_broadcast(found[0], {}, zero).decoded(), coded->decoded());
  return cast(sums, DType::f32) * weight_scales * found[1];
}

}  // namespace dunnock::tflite
