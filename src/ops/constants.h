// Small constants that lowerings and rewrites need.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

Value full(Graph& graph, DType dtype, const Shape& shape, double value);
// A constant whose element at each row-major position is worked out when it is needed. Equal `recipe`s give equal
// elements.
Value tabulate(Graph& graph, const TensorType& type, Digest recipe, std::function<double(int64_t)> element);
// An int64 vector.
Value index_vector(Graph& graph, std::span<const int64_t> values);
// 0, 1, 2, ... along `axis` of an int64 tensor of rank `rank`, whose other axes have size 1.
Value iota(Graph& graph, int64_t length, int axis = 0, int rank = 1);

}  // namespace dunnock
