// Changes training pictures by chance.
#pragma once

#include "train/batches.h"

namespace dunnock {

// Copies a picture, mirrored and shifted. What comes in at the edges is 0.
void augment(const Tensor& picture, const Dealing& dealing, Digest chance, std::byte* out);

}  // namespace dunnock
