// Runs a TOSA file through the reference model, which is a program of its own.
#pragma once

#include <filesystem>

#include "backends/tosa/program.h"

namespace dunnock::tosa {

struct Executable {
  Bytes file;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

void write_file(const std::filesystem::path& path, std::string_view head, std::span<const uint8_t> content);
// A name with no slash is looked for in PATH. Empty if there is no such program.
std::filesystem::path find_program(const std::string& name);
void run(const std::filesystem::path& program, const Executable& executable, const dnk_argument* arguments);

}  // namespace dunnock::tosa
