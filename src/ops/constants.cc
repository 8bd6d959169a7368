#include "ops/constants.h"

#include <numeric>

#include "core/element.h"

namespace dunnock {

Value full(Graph& graph, DType dtype, const Shape& shape, double value) {
  const Tensor tensor({dtype, Shape::filled(shape.size(), 1)});
  store_element(dtype, tensor.data(), 0, value);
  return broadcast(graph.add_constant(tensor), shape);
}

Value scalar_like(Value like, double value) {
  return full(like.graph(), like.dtype(), Shape::filled(like.rank(), 1), value);
}

Value index_vector(Graph& graph, std::span<const int64_t> values) {
  return graph.add_constant(Tensor::copy_of({DType::i64, {std::ssize(values)}}, std::as_bytes(values)));
}

Value iota(Graph& graph, int64_t length, int axis, int rank) {
  const TensorType type = {DType::i64, Shape::filled(rank, 1).with(axis, length)};
  return graph.add_constant(std::make_shared<Constant>(type, Digest{}.then("iota", type.shape), [type] {
    Tensor tensor(type);
    const std::span<int64_t> values = tensor.values<int64_t>();
    std::iota(values.begin(), values.end(), 0);
    return tensor;
  }));
}

}  // namespace dunnock
