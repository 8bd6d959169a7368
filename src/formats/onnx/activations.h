// The activations that recurrent and fused operators name in an attribute.
#pragma once

#include <functional>

#include "formats/onnx/operator.h"

namespace dunnock::onnx {

// `parameter(which, fallback)` gives alpha (0) or beta (1), and is called only for those that the function takes.
std::function<Value(Value)> named_activation(std::string_view name, const std::function<float(int, float)>& parameter);

}  // namespace dunnock::onnx
