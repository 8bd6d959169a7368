#include "formats/standard_layer.h"

#include "formats/recurrent.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace dunnock {

Types StandardLayer::infer(Inputs inputs) const {
  const Value x = inputs[0];
  return {kind < StandardKind::gru ? x.type() : x.type().with_shape({x.dim(0), 1, x.dim(1), inputs[2].dim(2)})};
}

Values StandardLayer::decompose(Inputs inputs) const {
  const Value x = inputs[0];
  if (kind == StandardKind::dropout) return {x};
  if (kind == StandardKind::batch_norm) {
    const auto vector = [&](int input) { return along_axis(inputs[input], 1, x.rank()); };
    return {(x - vector(3)) * (vector(1) / sqrt(vector(4) + epsilon)) + vector(2)};
  }
  const bool is_lstm = kind == StandardKind::lstm;
  const Values biases = split_evenly(squeeze(inputs[3], 0), 0, 2);
  Recurrence layer = {is_lstm ? Cell::lstm : Cell::gru, squeeze(inputs[1], 0), squeeze(inputs[2], 0), biases[0],
                      biases[1]};
  layer.activations = {sigmoid, [](Value sum) { return tanh(sum); }, [](Value cell) { return tanh(cell); }};
  layer.resets_after_product = !is_lstm;
  layer.backwards = backwards;
  Lowering lowering(x.graph());
  const Values state(is_lstm ? 2 : 1, full(x.graph(), x.dtype(), {x.dim(1), inputs[2].dim(2)}, 0));
  return {unsqueeze(run_recurrence(lowering, layer, x, state).back(), 1)};
}

}  // namespace dunnock
