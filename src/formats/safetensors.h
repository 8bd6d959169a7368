// Files in the safetensors format: named tensors, and text about them.
#pragma once

#include <filesystem>
#include <map>

#include "core/file_bytes.h"
#include "dunnock/tensor.h"
#include "graph/constant.h"

namespace dunnock {

struct Safetensors {
  // The tensors stay in the file. Errors do not name it.
  static Safetensors parse(const FileBytes& file);
  // The file appears whole or not at all.
  void save(const std::filesystem::path& path) const;

  std::map<std::string, ConstantPtr> tensors;
  std::map<std::string, std::string> metadata;
};

}  // namespace dunnock
