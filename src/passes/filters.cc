#include "passes/filters.h"

namespace dunnock {

Filters::Filters(const Node& layer)
    : weights(layer.input(1)), integer_(layer.as<IntegerLayer>()), operands_(IntegerOperands::of(layer)) {}

Value Filters::convolve(Value x, const Window& window, int64_t groups) const {
  if (integer_ == nullptr) return conv(x, weights, operands_.bias, window, groups);
  IntegerOperands operands = operands_;
  operands.input = x;
  operands.weights = weights;
  operands.input_zero = reshape(operands.input_zero, Shape::filled(x.rank(), 1).with(0, -1));
  return integer_layer(std::make_shared<Conv>(ConvAttributes{window, groups}), operands, integer_->output);
}

void Filters::rearrange(const std::function<Value(Value)>& change) {
  for (Value* vector : {&operands_.bias, &operands_.weight_zero, &operands_.multiplier}) {
    if (*vector && (integer_ == nullptr || vector->elements() > 1)) *vector = change(*vector);
  }
}

}  // namespace dunnock
