// Choosing backends, loading plug-ins, and handing a backend its own memory.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "dunnock/tensor.h"

struct dnk_plugin;  // NOLINT(readability-identifier-naming)

#pragma GCC visibility push(default)
namespace dunnock {

// Globs on the names of the model's nodes, and the backends that they go to. The first that matches decides.
using Placements = std::vector<std::pair<std::string, std::string>>;
// Such as {"opencl.device", "1"}.
using BackendOptions = std::map<std::string, std::string>;

// Adds the backends and operators of a shared library to this process, for good. Loading it again changes nothing.
void load_plugin(const std::filesystem::path& path);
// The same for a table that is linked into the program.
void add_plugin(const dnk_plugin& table);

// Elements in a backend's own memory, such as a cl_mem of the kind "opencl".
struct DeviceTensor {
  TensorType type;
  std::string memory;
  void* buffer;
  int64_t offset = 0;  // In bytes.
};

using Binding = std::variant<Tensor, DeviceTensor>;

// Shares the pages of a file, a memfd or a dma-buf. It can be written if the descriptor can, and outlives that.
Tensor map_tensor(const TensorType& type, int descriptor, int64_t offset = 0);

}  // namespace dunnock
#pragma GCC visibility pop
