// Large constants, a part at a time.
#pragma once

#include "core/integer.h"
#include "graph/constant.h"

namespace dunnock {

// A slice that is computed without the rest of the constant. Null if its recipe does not allow that.
ConstantPtr part_of(const ConstantPtr& whole, int axis, Range range);

// The same vector, computed so many elements at a time. Its recipe must allow that.
ConstantPtr in_parts(const ConstantPtr& whole, int64_t elements);

// Goes through the first axis of a constant, and holds only a few hundred KiB of it if its recipe allows that. Those
// stay in the cache, and need no fresh pages.
class RowReader {
 public:
  explicit RowReader(ConstantPtr constant) : constant_(std::move(constant)) {}
  // For elements that are at hand. It then has only all().
  explicit RowReader(const void* elements) : elements_(elements) {}

  // What these two return is valid until the next call.
  const void* all();
  const void* rows(Range wanted);

 private:
  ConstantPtr constant_;
  const void* elements_ = nullptr;
  Tensor part_;
  Range held_;
};

// A bound on the memory that get() takes.
int64_t working_bytes(const Constant& constant);

}  // namespace dunnock
