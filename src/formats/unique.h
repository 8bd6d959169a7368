// The distinct entries of a tensor. Their number depends on all of it, so they are found from its content.
#pragma once

#include "formats/lowering.h"

namespace dunnock {

// Returns the distinct slices along `axis`, where each first appears, which of them each slice is, and their counts.
Values unique(Lowering& lowering, Value x, int64_t axis, bool sorted);

}  // namespace dunnock
