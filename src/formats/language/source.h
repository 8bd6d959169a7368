// A language model as its files give it: the settings are read, and the tensors are still a table by name.
#pragma once

#include "formats/language_model.h"

namespace dunnock::language {

struct Source {
  LanguageModel model;  // It has no weights and no frequencies yet. Its head size may be 0, for the usual one.
  MatrixTable tensors;
  int64_t layers = 0;
  bool has_tied_head = false;
  bool has_interleaved_heads = false;  // In the rows of the queries and keys.
  double rope_base = 0;
  std::function<double(double frequency)> rope_divisor = nullptr;
};

Source read_folder(const std::filesystem::path& folder);
Source read_gguf(const std::filesystem::path& path);

// Checks that the tensors are those that the settings call for. Floats are narrowed to `encoding`, if that is coded.
LanguageModel assemble(Source source, Encoding encoding);

}  // namespace dunnock::language
