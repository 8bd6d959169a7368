#include "formats/recurrent.h"

#include "core/check.h"
#include "formats/control_flow.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/sequences.h"

namespace dunnock {
namespace {

// Up to these sizes a plain LSTM or GRU is one node. A backend without it unrolls it, and threads cannot share one
// sample.
constexpr int64_t kMaxWholeSteps = 256;
constexpr int64_t kMaxWholeUnits = 192;

// One time step. `projected` is the input's part of all gates, which is computed for all steps at once.
class Step {
 public:
  Step(Lowering& lowering, const Recurrence& layer, Value projected, int64_t gates)
      : lowering_(lowering), layer_(layer), projected_(projected), units_(projected.dim(1) / gates) {}

  Values plain(Value h) const { return {layer_.activations[0](sums(h, 0, 1))}; }

  Values gru(Value h) const {
    const bool late = layer_.resets_after_product;
    const Value products = recur(h, 0, late ? 3 : 2, late);
    const Value gates = layer_.activations[0](part(projected_, 0, 2) + part(products, 0, 2));
    const Value reset = part(gates, 1);
    const Value candidate =
        layer_.activations[1](late ? part(projected_, 2) + reset * part(products, 2) : sums(reset * h, 2, 1));
    return {candidate + part(gates, 0) * (h - candidate)};
  }

  Values lstm(Value h, Value c) const {
    const Value all = sums(h, 0, 4);
    const auto gate = [&](int index, Value cell) {
      const Value sum = part(all, index);
      return layer_.activations[0](layer_.peepholes ? sum + part(lowering_.local(layer_.peepholes), index) * cell
                                                    : sum);
    };
    const Value input = gate(0, c);
    c = (layer_.couples_gates ? 1 - input : gate(2, c)) * c + input * layer_.activations[1](part(all, 3));
    c = limited_cell(c, layer_.cell_limit);
    if (layer_.round_cell) c = layer_.round_cell(c);
    return {gate(1, c) * layer_.activations[2](c), c};
  }

 private:
  Value part(Value stacked, int64_t first, int64_t count = 1) const {
    return slice(stacked, -1, first * units_, count * units_);
  }

  Value recur(Value h, int64_t first, int64_t count, bool with_bias = false) const {
    const Value weights = slice(lowering_.local(layer_.state_weights), 0, first * units_, count * units_);
    return layer_.multiply(h, weights, with_bias ? lowering_.local(layer_.state_bias) : Value());
  }

  Value sums(Value h, int64_t first, int64_t count) const {
    return recur(h, first, count) + part(projected_, first, count);
  }

  Lowering& lowering_;
  const Recurrence& layer_;
  Value projected_;
  int64_t units_;
};

Values run_whole(const Recurrence& layer, Value x, Value bias, const Values& state) {
  // With the batch first, a thread has the same samples here as in the products around it.
  const auto in_order = [&](Value steps) { return layer.backwards ? reverse(steps, 1) : steps; };
  Values operands = {dense(in_order(move_axis(x, 0, 1)), layer.input_weights, bias), layer.state_weights, state[0]};
  const bool is_lstm = layer.cell == Cell::lstm;
  operands.push_back(is_lstm            ? state[1]
                     : layer.state_bias ? layer.state_bias
                                        : full(x.graph(), x.dtype(), {layer.state_weights.dim(0)}, 0));
  Node& all = add_node(
      is_lstm ? OpPtr(std::make_shared<Lstm>(LstmAttributes{layer.cell_limit})) : std::make_shared<Gru>(), operands);
  Values results;
  for (int i = 0; i < std::ssize(state); ++i) results.push_back(take(all.output(i), 1, x.dim(0) - 1));
  results.push_back(move_axis(in_order(all.output(0)), 1, 0));
  return results;
}

}  // namespace

Values run_recurrence(Lowering& lowering, const Recurrence& layer, Value x, const Values& state, Value lengths) {
  const int64_t gates = layer.cell == Cell::lstm ? 4 : layer.cell == Cell::gru ? 3 : 1;
  require(x.rank() == 3 && layer.input_weights.dim(0) % gates == 0, "an input {} does not fit weights {}", x.shape(),
          layer.input_weights.shape());
  Value bias = layer.input_bias;
  if (layer.state_bias && !layer.resets_after_product) bias = bias + layer.state_bias;

  const bool is_short_and_small = x.dim(0) > 1 && x.dim(0) <= kMaxWholeSteps &&
                                  layer.state_weights.dim(-1) <= kMaxWholeUnits && x.dtype() == DType::f32 &&
                                  is_constant(layer.state_weights);
  const bool is_whole = layer.cell == Cell::lstm ? lowering.training() || is_short_and_small
                                                 : layer.cell == Cell::gru && layer.resets_after_product &&
                                                       !lowering.training() && is_short_and_small;
  if (is_whole && layer.is_plain && !lengths && x.elements() > 0) return run_whole(layer, x, bias, state);
  const Value projected = layer.multiply(x, layer.input_weights, bias);
  const auto last = static_cast<double>(x.dim(0) - 1);

  Values results = lower_loop(lowering, x.dim(0), {}, state, [&](Lowering& inner, Value index, const Values& before) {
    const Value time = layer.backwards ? last - index : index;
    const Step step(inner, layer, gather(inner.local(projected), time, 0), gates);
    Values after = layer.cell == Cell::lstm  ? step.lstm(before[0], before[1])
                   : layer.cell == Cell::gru ? step.gru(before[0])
                                             : step.plain(before[0]);
    if (layer.project) after[0] = layer.project(inner, after[0]);
    if (!lengths) return Round{after, {after[0]}};
    const Value is_running = less(time, unsqueeze(cast(inner.local(lengths), DType::i64), 1));
    const Value shown = select(is_running, after[0], scalar_like(after[0], 0));
    for (size_t i = 0; i < after.size(); ++i) after[i] = select(is_running, after[i], before[i]);
    return Round{after, {shown}};
  });
  require(results.size() > state.size(), "the state does not fit the weights");
  if (layer.backwards) results.back() = reverse(results.back(), 0);
  return results;
}

}  // namespace dunnock
