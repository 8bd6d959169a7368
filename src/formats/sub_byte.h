// Integers of fewer than 8 bits, which files pack from the low bits of each byte up.
#pragma once

#include "graph/constant.h"

namespace dunnock {

// One element for each code. `type` is int8 or uint8, and says whether the codes have a sign.
ConstantPtr unpack_codes(const ConstantPtr& packed, int bits, const TensorType& type);

// The reverse, as uint8.
Tensor pack_codes(const Tensor& codes, int bits);

}  // namespace dunnock
