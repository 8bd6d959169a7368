#include "ops/sequences.h"

#include <cmath>

#include "core/check.h"
#include "dunnock/ops.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// That of the hidden state of every step.
TensorType states_type(Inputs inputs, int64_t gates) {
  const Value sums = inputs[SequenceInputs::kProjected];
  const Value weights = inputs[SequenceInputs::kWeights];
  const int64_t units = weights.dim(-1);
  require(sums.rank() == 3 && sums.dim(1) > 0 && sums.dim(2) == gates * units &&
              weights.shape() == Shape{gates * units, units} &&
              inputs[SequenceInputs::kHidden].type() == sums.type().with_shape({sums.dim(0), units}),
          "the state {} does not fit weights {} and gates {}", inputs[SequenceInputs::kHidden].shape(), weights.shape(),
          sums.shape());
  return sums.type().with_shape(sums.shape().with(2, units));
}

}  // namespace

Value limited_cell(Value cell, float limit) {
  return std::isinf(limit) ? cell : clamp(cell, -limit, limit);
}

Types Gru::infer(Inputs inputs) const {
  const TensorType states = states_type(inputs, 3);
  require(inputs[kBias].type() == states.with_shape({inputs[kWeights].dim(0)}), "the bias {} does not fit weights {}",
          inputs[kBias].shape(), inputs[kWeights].shape());
  return {states};
}

Values Gru::decompose(Inputs inputs) const {
  Value h = inputs[kHidden];
  Values steps;
  for (int64_t time = 0; time < inputs[kProjected].dim(1); ++time) {
    const Values given = split_evenly(take(inputs[kProjected], 1, time), 1, 3);
    const Values own = split_evenly(dense(h, inputs[kWeights], inputs[kBias]), 1, 3);
    const Value candidate = tanh(given[2] + sigmoid(given[1] + own[1]) * own[2]);
    h = steps.emplace_back(candidate + sigmoid(given[0] + own[0]) * (h - candidate));
  }
  return {stack(steps, 1)};
}

Types Lstm::infer(Inputs inputs) const {
  const TensorType states = states_type(inputs, 4);
  require(inputs[kCell].type() == inputs[kHidden].type(), "the cell {} does not fit the state {}",
          inputs[kCell].shape(), inputs[kHidden].shape());
  return {states, states, inputs[kProjected].type()};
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
