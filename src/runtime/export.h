// Any model in the form that is edited and written.
#pragma once

#include "formats/tunable.h"

namespace dunnock {

// An ONNX model is returned as it is. Any other is lowered for the shapes of `inputs`, which it then keeps. It must not
// be quantised.
Model as_onnx(const Model& model, std::span<const Tensor> inputs);

// Any other than an ONNX model is lowered for its declared shapes, with a batch of 1 if that is open. Its weights keep
// their names and their layout.
Tunable as_tunable(const Model& model, const Adaptation& adaptation);

}  // namespace dunnock
