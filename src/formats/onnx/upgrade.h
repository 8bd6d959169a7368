// Raises the version of the default operator set that a model uses.
#pragma once

#include <functional>

#include "formats/onnx/editor.h"

namespace dunnock::onnx {

// Does nothing if the model is as new already. `version` is from 13 to 21. `rank_of` gives -1 where it does not know.
void upgrade(Editor& editor, int64_t version, const std::function<int(std::string_view)>& rank_of);

}  // namespace dunnock::onnx
