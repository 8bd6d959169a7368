// Launches in which a few work-items, the lanes, share each row.
#pragma once

#include <functional>

#include "backends/opencl/renderer.h"

namespace dunnock::opencl {

struct Reduction {
  int64_t rows;
  int64_t length;
  bool is_dense;  // The entries of a row are neighbours in memory. Otherwise those of two rows are.
  dnk_dtype dtype;
  std::string_view op;  // "add", "mul", "min" or "max".
  // The first gives entry `j` of `row`, and the second stores `total`.
  std::function<Code(Renderer&)> term;
  std::function<Code(Renderer&)> store;
};

// Long rows take two launches, and the start of the group's scratch memory.
void reduce_rows(Group& group, const Reduction& reduction);

}  // namespace dunnock::opencl
