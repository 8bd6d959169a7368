#include "ops/lstm.h"

#include <cmath>

#include "core/check.h"
#include "dunnock/ops.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace dunnock {

Value limited_cell(Value cell, float limit) {
  return std::isinf(limit) ? cell : clamp(cell, -limit, limit);
}

Types Lstm::infer(Inputs inputs) const {
  const Value sums = inputs[kProjected];
  const int64_t units = inputs[kWeights].dim(-1);
  const TensorType state = sums.type().with_shape({sums.dim(0), units});
  require(sums.rank() == 3 && sums.dim(1) > 0 && sums.dim(2) == 4 * units &&
              inputs[kWeights].shape() == Shape{4 * units, units} && inputs[kHidden].type() == state &&
              inputs[kCell].type() == state,
          "the state {} does not fit weights {} and gates {}", inputs[kHidden].shape(), inputs[kWeights].shape(),
          sums.shape());
  const TensorType states = state.with_shape(sums.shape().with(2, units));
  return {states, states, sums.type()};
}

Values Lstm::decompose(Inputs inputs) const {
  Value h = inputs[kHidden];
  Value c = inputs[kCell];
  Values steps[3];
  for (int64_t time = 0; time < inputs[kProjected].dim(1); ++time) {
    Values gates = split_evenly(dense(h, inputs[kWeights]) + take(inputs[kProjected], 1, time), 1, 4);
    gates = {sigmoid(gates[0]), sigmoid(gates[1]), sigmoid(gates[2]), tanh(gates[3])};
    c = steps[1].emplace_back(limited_cell(gates[2] * c + gates[0] * gates[3], cell_limit));
    h = steps[0].emplace_back(gates[1] * tanh(c));
    steps[2].push_back(concat(gates, 1));
  }
  return {stack(steps[0], 1), stack(steps[1], 1), stack(steps[2], 1)};
}

Values LstmGradient::decompose(Inputs inputs) const {
  const auto at = [&](Input input, int64_t time) { return take(inputs[input], 1, time); };
  const auto slope = [](Value gate) { return gate * (1 - gate); };
  Value dh = scalar_like(inputs[kFirstCell], 0);
  Value dc = dh;
  Values sums(inputs[kGates].dim(1));
  for (int64_t time = std::ssize(sums) - 1; time >= 0; --time) {
    const Values gates = split_evenly(at(kGates, time), 1, 4);
    const Value shown = tanh(at(kCells, time));
    const Value before = time > 0 ? at(kCells, time - 1) : inputs[kFirstCell];
    dh = dh + at(kHiddenGradient, time);
    dc = dc + dh * gates[1] * (1 - square(shown));
    if (inputs.size() > kCellGradient) dc = dc + at(kCellGradient, time);
    sums[time] = concat({dc * gates[3] * slope(gates[0]), dh * shown * slope(gates[1]), dc * before * slope(gates[2]),
                         dc * gates[0] * (1 - square(gates[3]))},
                        1);
    dh = matmul(sums[time], inputs[kWeights]);
    dc = dc * gates[2];
  }
  return {stack(sums, 1), dh, dc};
}

}  // namespace dunnock
