// Whole networks with branches, which exercise fusion, row bands, layouts and the sharing of memory together.
#pragma once

#include "support/sample.h"

namespace dunnock {

// Gives the sample an input, up to 16 layers and at least one output.
void add_random_network(Sample& s);

}  // namespace dunnock
