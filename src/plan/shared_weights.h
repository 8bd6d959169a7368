// Keeps one copy of each prepared weight, for all the plans and sessions that use it.
#pragma once

#include <functional>
#include <optional>

#include "graph/constant.h"

namespace dunnock {

// The tensor of this identity, if anything in the process still holds it.
std::optional<Tensor> find_shared(Digest identity);
// Others find the tensor for as long as a copy of it lives. It has an owner.
void share(Digest identity, const Tensor& tensor);

// What find_shared() gives, or else what `prepare` returns.
Tensor shared_weight(Digest identity, const std::function<Tensor()>& prepare);
// The same elements, with an owner that nothing else has.
Tensor with_own_owner(const Tensor& tensor);

}  // namespace dunnock
