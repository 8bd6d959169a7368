// The ops of inference whose attributes are plain data, to and from those bytes. Only the same build reads them.
#pragma once

#include <optional>

#include "graph/op.h"

namespace dunnock {

struct PlainOp {
  uint8_t kind;
  std::string attributes;
};

// Nothing for any other op.
std::optional<PlainOp> as_plain(const Op& op);
OpPtr from_plain(uint8_t kind, std::string_view attributes);

}  // namespace dunnock
