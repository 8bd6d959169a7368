// Any model in the form that is edited and written.
#pragma once

#include "dunnock/model.h"

namespace dunnock {

// An ONNX model is returned as it is. Any other is lowered for the shapes of `inputs`, which it then keeps.
Model as_onnx(const Model& model, std::span<const Tensor> inputs);

}  // namespace dunnock
