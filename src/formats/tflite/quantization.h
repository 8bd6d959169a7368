// A quantised TFLite operator is its float form between a dequantisation and a quantisation. The passes make that an
// integer operation again, as they do for ONNX's pairs.
#pragma once

#include "formats/lowering.h"
#include "formats/tflite/file.h"
#include "ops/quantize.h"

namespace dunnock::tflite {

// Throws unless the tensor has one valid scale.
Grid grid_of(const FileTensor& tensor);

// The operands as the operator's lowering takes them: reals, unless it only moves its elements.
Values real_operands(const FileGraph& graph, const FileOperator& op, Values stored);

// A result of a lowering, as the tensor holds it.
Value stored_result(const FileTensor& tensor, Value result);

// Dynamic-range layers quantise their float input on each run, with one grid for the axes from `axis` on.
// layer(x, weights) is their float form, with no bias.
// A trainer gets the float layer.
Value dynamic_range_layer(Lowering& lowering, Value x, Value weights, int axis, bool symmetric,
                          const std::function<Value(Value, Value)>& layer);

}  // namespace dunnock::tflite
