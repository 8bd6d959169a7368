// Rounding a site's weights.
#pragma once

#include <optional>

#include "formats/quantizable.h"

namespace dunnock {

// With 8 bits: int8 with a scale for each filter. With 4: uint4 with a scale and a zero point for each block.
// `input_means` has an entry for each input channel, or none; the bias then takes up the mean error of the rounding.
// Gives nothing if a weight is not finite, or if the site has too few for blocks.
std::optional<CodedWeights> round_weights(const Site& site, int bits, std::span<const double> input_means);

}  // namespace dunnock
