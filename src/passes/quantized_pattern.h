// What the passes on quantised graphs look for.
#pragma once

#include <optional>

#include "ops/quantize.h"

namespace dunnock {

struct Dequantized {
  Value stored;
  Grid grid;
};

// The 8-bit or 16-bit tensor that `value` stands for, if one grid serves all of it.
std::optional<Dequantized> as_dequantized(Value value);

// What quantising x to `grid` gives, if x was dequantised from just that. Absent otherwise.
Value without_round_trip(Value x, const Grid& grid);

// True if the node's results are copies of its operands' elements, and it is worth running on this type.
bool selects_values(const Node& node, DType stored);
// True if the result depends only on the order of the input's elements.
bool finds_position(const Node& node);

// True if the graph has any 8-bit or 16-bit integers.
bool has_quantization(const Graph& graph);

}  // namespace dunnock
