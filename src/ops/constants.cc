#include "ops/constants.h"

#include "core/element.h"

namespace dunnock {

Value full(Graph& graph, DType dtype, const Shape& shape, double value) {
  const Tensor tensor({dtype, Shape::filled(shape.size(), 1)});
  store_element(dtype, tensor.data(), 0, value);
  return broadcast(graph.add_constant(tensor), shape);
}

Value scalar_like(Value like, double value) {
  // A 16-bit float is computed in fp32, which then takes the number from before the cast.
  const DType stored = is_float(like.dtype()) && size_of(like.dtype()) == 2 ? DType::f32 : like.dtype();
  return cast(full(like.graph(), stored, Shape::filled(like.rank(), 1), value), like.dtype());
}

Value index_vector(Graph& graph, std::span<const int64_t> values) {
  return graph.add_constant(Tensor::copy_of({DType::i64, {std::ssize(values)}}, std::as_bytes(values)));
}

Value tabulate(Graph& graph, const TensorType& type, Digest recipe, std::function<double(int64_t)> element) {
  const auto compute = [type, element = std::move(element)] {
    Tensor tensor(type);
    for (int64_t i = 0, count = type.elements(); i < count; ++i)
      store_element(type.dtype, tensor.data(), i, element(i));
    return tensor;
  };
  return graph.add_constant(std::make_shared<Constant>(type, recipe.then(type.dtype, type.shape), compute));
}

Value iota(Graph& graph, int64_t length, int axis, int rank) {
  const TensorType type = {DType::i64, Shape::filled(rank, 1).with(axis, length)};
  return tabulate(graph, type, Digest{}.then("iota"), [](int64_t i) { return static_cast<double>(i); });
}

}  // namespace dunnock
