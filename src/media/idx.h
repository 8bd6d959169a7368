// The IDX files of MNIST and its relatives.
#pragma once

#include <filesystem>

#include "dunnock/tensor.h"

namespace dunnock::media {

// The file may be gzipped. Errors do not name it.
Tensor load_idx(const std::filesystem::path& path);

}  // namespace dunnock::media
