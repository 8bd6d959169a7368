// Opens TFLite files.
#pragma once

#include "dunnock/report.h"
#include "formats/model_source.h"

namespace dunnock::tflite {

bool has_identifier(std::string_view bytes);
std::shared_ptr<ModelSource> open(const FileBytes& file);

std::vector<OperatorInfo> list_operators();

}  // namespace dunnock::tflite
