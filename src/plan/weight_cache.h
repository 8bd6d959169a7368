// Keeps one copy of each prepared weight, for all the plans and sessions that use it.
#pragma once

#include <functional>

#include "graph/constant.h"

namespace dunnock {

// The tensor of this identity, if anything in the process still holds it; otherwise what `prepare` returns.
Tensor shared_weight(Digest identity, const std::function<Tensor()>& prepare);

}  // namespace dunnock
