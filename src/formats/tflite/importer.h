// Opens TFLite files.
#pragma once

#include "formats/model_source.h"

namespace dunnock::tflite {

bool has_signature(std::string_view bytes);
std::shared_ptr<ModelSource> open(const FileBytes& file);

}  // namespace dunnock::tflite
