#include "ops/update.h"

#include "core/check.h"
#include "dunnock/ops.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// The first `changed` inputs are the graph's own, and the one after them has their type.
Types token_for(Inputs inputs, size_t changed) {
  for (const Value target : inputs.first(changed)) {
    require(produced_by<InputOp>(target), "only an input of the graph can be changed");
    require(target.type() == inputs[changed].type(), "cannot change {} by {}", target.type(), inputs[changed].type());
  }
  return {{DType::u8, {}}};
}

}  // namespace

Types Assign::infer(Inputs inputs) const {
  return token_for(inputs, 1);
}

Types Update::infer(Inputs inputs) const {
  return token_for(inputs, changed_inputs());
}

Values Update::decompose(Inputs inputs) const {
  const Value factor = inputs[changed_inputs() + 1];
  const auto rate = [&](Rates entry) { return take(inputs.back(), 0, entry); };
  Values next(inputs.begin(), inputs.begin() + static_cast<int>(changed_inputs()));
  Value gradient = inputs[changed_inputs()] * factor;
  if (kind == UpdateKind::adamw) {
    next[0] = next[0] * (1 - rate(kRate) * decay);
  } else {
    gradient = gradient + next[0] * decay;
  }
  if (kind >= UpdateKind::adam) {
    next[1] = next[1] + (gradient - next[1]) * (1 - beta1);
    next[2] = next[2] * beta2 + square(gradient) * (1 - beta2);
    next[0] = next[0] - rate(kCorrectedRate) * next[1] / (sqrt(next[2]) / rate(kRootCorrection) + epsilon);
  } else {
    if (kind != UpdateKind::sgd) next[1] = next[1] * beta1 + gradient;
    const Value step = kind == UpdateKind::sgd        ? gradient
                       : kind == UpdateKind::momentum ? next[1]
                                                      : gradient + next[1] * beta1;
    next[0] = next[0] - rate(kRate) * step;
  }
  Value token;
  for (size_t i = 0; i < next.size(); ++i) {
    const Value done = assign(inputs[i], if_finite(factor, next[i], inputs[i]));
    token = token ? maximum(token, done) : done;
  }
  return {token};
}

Value assign(Value target, Value value) {
  return add_node(std::make_shared<Assign>(), {target, value}).output();
}

Value if_finite(Value factor, Value value, Value otherwise) {
  return select(equal(factor - factor, scalar_like(factor, 0)), value, otherwise);
}

}  // namespace dunnock
