// All that a convolution has besides its image and its window, whether it works on floats or on integers.
#pragma once

#include "ops/integer_layers.h"
#include "ops/window.h"

namespace dunnock {

class Filters {
 public:
  explicit Filters(const Node& layer);

  Value convolve(Value x, const Window& window, int64_t groups) const;
  // Changes each vector that has an entry for each filter.
  void rearrange(const std::function<Value(Value)>& change);
  // What stands for 0 in the image and in the weights. Absent if that is 0 itself.
  Value image_zero() const { return integer_ != nullptr ? operands_.input_zero : Value(); }
  Value weight_zero() const { return integer_ != nullptr ? operands_.weight_zero : Value(); }

  Value weights;

 private:
  const IntegerLayer* integer_;
  IntegerOperands operands_;  // A float layer has only the bias.
};

}  // namespace dunnock
