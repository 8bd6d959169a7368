// Raises the version of the default operator set that a model uses.
#pragma once

#include "formats/onnx/survey.h"

namespace dunnock::onnx {

// Does nothing if the model is as new already. `version` is from 13 to 21.
void upgrade(Editor& editor, int64_t version, const Survey& survey);

}  // namespace dunnock::onnx
