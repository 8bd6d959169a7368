#include "formats/initializer.h"

#include <cmath>

#include "core/check.h"
#include "eval/evaluate.h"
#include "ops/random.h"

namespace dunnock {
namespace {

Tensor draw(const Shape& shape, bool is_normal, double scale, double shift, uint64_t seed, std::string_view name) {
  const auto op = std::make_shared<Random>(RandomAttributes{Digest{}.then(seed, name).low, shape, is_normal});
  const Tensor step = Tensor::zeros({DType::i64, {}});
  Tensor tensor = evaluate(op, {&step, 1})[0];
  for (float& value : tensor.values<float>()) value = static_cast<float>(value * scale + shift);
  return tensor;
}

}  // namespace

Tensor uniform_weights(const Shape& shape, double bound, uint64_t seed, std::string_view name) {
  return draw(shape, false, 2 * bound, -bound, seed, name);
}

Tensor initial_weights(const Shape& shape, Initializer how, uint64_t seed, std::string_view name) {
  require(!shape.empty() && std::ranges::min(shape) > 0, "the weights '{}' cannot have the shape {}", name, shape);
  TensorType{DType::f32, shape}.validate();
  if (how >= Initializer::zeros) return draw(shape, false, 0, how == Initializer::ones ? 1 : 0, seed, name);
  const auto inputs = static_cast<double>(shape.product(1, shape.size()));
  const auto outputs = static_cast<double>(shape.product(0, shape.size() - 1));
  return how == Initializer::he ? draw(shape, true, std::sqrt(2 / inputs), 0, seed, name)
                                : uniform_weights(shape, std::sqrt(6 / (inputs + outputs)), seed, name);
}

}  // namespace dunnock
