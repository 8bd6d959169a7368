// Small constants that lowerings and rewrites need.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

Value full(Graph& graph, DType dtype, const Shape& shape, double value);
// An int64 vector.
Value index_vector(Graph& graph, std::span<const int64_t> values);
// 0, 1, 2, ... along `axis` of an int64 tensor of rank `rank`, whose other axes have size 1.
Value iota(Graph& graph, int64_t length, int axis = 0, int rank = 1);

}  // namespace dunnock
