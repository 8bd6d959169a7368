// LSTM and RNN layers, which keep their state in variable tensors.
#include "formats/recurrent.h"

#include "formats/tflite/operator.h"
#include "formats/tflite/quantization.h"
#include "ops/movement.h"

namespace dunnock::tflite {
namespace {

constexpr int kTanh = 4;  // Among the fused activations.

// The inputs of one direction. The weights come as four gates in the order input, forget, cell, output.
struct LstmInputs {
  size_t weights;  // Then: state weights at 4, three peepholes at 8, biases at 11, and a projection at 15.
  size_t state;    // The hidden state, and then the cell.
};

// Stacks the gates as input, output, forget, cell. Without an input gate, that is one less the forget gate, which is
// the same as the forget gate with its sum negated.
Value stacked_gates(const Call& n, size_t first, size_t output_gate, bool with_cell) {
  const Value forget = n.input(first + 1);
  Values gates = {n.optional(first) ? n.input(first) : -forget, n.input(first + output_gate), forget};
  if (with_cell) gates.push_back(n.input(first + 2));
  return concat(gates, 0);
}

// Runs on x[time, batch, inputs], stores the last state, and returns all hidden states.
Value run_and_store(const Call& n, const Recurrence& layer, Value x, size_t first_state, size_t states) {
  Values state;
  for (size_t i = 0; i < states; ++i) state.push_back(reshape(n.input(first_state + i), {x.dim(1), -1}));
  const Values results = run_recurrence(n.lowering(), layer, x, state);
  for (size_t i = 0; i < states; ++i) n.assign(first_state + i, results[i]);
  return results.back();
}

// An integer LSTM rounds its sums to 16 bits with 12 of fraction, its gates to 15 of fraction, and its cell and hidden
// state to their tensors' grids.
void round_as_integers(const Call& n, Recurrence& layer, size_t first_state) {
  const Grid sums = Grid::of(DType::i16, 0x1p-12f);
  const Grid gates = Grid::of(DType::i16, 0x1p-15f);
  require(n.declared_input(first_state) && n.declared_input(first_state + 1), "its state is missing");
  const Grid state = grid_of(*n.declared_input(first_state));
  const Grid cell = grid_of(*n.declared_input(first_state + 1));
  const Grid hidden = n.intermediate(4) && !n.intermediate(5) ? grid_of(*n.intermediate(4)) : state;
  layer.multiply = [=](Value x, Value weights, Value bias) {
    const bool is_state = x.rank() == 2;
    return is_state ? dense(snap(x, state), weights) : snap(dense(x, weights, bias), sums);
  };
  layer.activations = {[=](Value x) { return snap(sigmoid(snap(x, sums)), gates); },
                       [=](Value x) { return snap(tanh(snap(x, sums)), gates); },
                       [=](Value c) { return snap(tanh(c), gates); }};
  layer.round_cell = [=](Value c) { return snap(c, cell); };
  layer.project = [=, project = layer.project](Lowering& inner, Value h) {
    return project ? snap(project(inner, snap(h, hidden)), state)
                   : dequantize(quantize(h, hidden), state.scale, state.zero);
  };
}

template <class Options>
Value run_lstm(const Call& n, Value x, LstmInputs at, bool backwards = false) {
  const auto& options = n.options<Options>();
  const auto limited = [](Value y, float limit) { return limit > 0 ? clamp(y, -limit, limit) : y; };
  const Recurrence::Function activation = [&](Value y) { return activate(y, options.fused_activation_function()); };
  Recurrence layer = {Cell::lstm, stacked_gates(n, at.weights, 3, true), stacked_gates(n, at.weights + 4, 3, true),
                      stacked_gates(n, at.weights + 11, 3, true)};
  layer.activations = {sigmoid, activation, activation};
  if (options.cell_clip() > 0) layer.cell_limit = options.cell_clip();
  layer.backwards = backwards;
  if (n.optional(at.weights + 9)) layer.peepholes = stacked_gates(n, at.weights + 8, 2, false);
  if (n.optional(at.weights + 15)) {
    layer.project = [&](Lowering& inner, Value h) {
      return limited(dense(h, inner.local(n.input(at.weights + 15)), inner.local(n.optional(at.weights + 16))),
                     options.proj_clip());
    };
  }
  layer.is_plain =
      options.fused_activation_function() == kTanh && !layer.peepholes && !layer.project && !n.is_quantized(0);
  if (n.is_quantized(0)) round_as_integers(n, layer, at.state);
  return run_and_store(n, layer, x, at.state, 2);
}

Value time_first(Value x, bool is_already) {
  return is_already ? x : transpose(x, {1, 0, 2});
}

void refuse_layer_norm(const Call& n) {
  if (n.optional(21)) unsupported("layer normalisation inside an LSTM is not supported");
}

Value sequence_lstm(const Call& n) {
  using Options = schema::UnidirectionalSequenceLSTMOptions;
  refuse_layer_norm(n);
  if (n.options<Options>().diagonal_recurrent_tensors()) unsupported("diagonal recurrent weights are not supported");
  const bool time_major = n.options<Options>().time_major();
  return time_first(run_lstm<Options>(n, time_first(n.input(0), time_major), {1, 18}), time_major);
}

Value single_lstm(const Call& n) {
  refuse_layer_norm(n);
  if (n.options<schema::LSTMOptions>().kernel_type() != 0) unsupported("the basic LSTM kernel is not supported");
  return squeeze(run_lstm<schema::LSTMOptions>(n, unsqueeze(n.input(0), 0), {1, 18}), 0);
}

Values bidirectional_lstm(const Call& n) {
  using Options = schema::BidirectionalSequenceLSTMOptions;
  if (n.optional(39)) unsupported("an auxiliary input is not supported");
  const bool time_major = n.options<Options>().time_major();
  const Value x = time_first(n.input(0), time_major);
  const Values both = {time_first(run_lstm<Options>(n, x, {1, 35}), time_major),
                       time_first(run_lstm<Options>(n, x, {18, 37}, true), time_major)};
  return n.options<Options>().merge_outputs() ? Values{concat(both, -1)} : both;
}

Value run_rnn(const Call& n, Value x, int activation) {
  Recurrence layer = {Cell::plain, n.input(1), n.input(2), n.input(3)};
  layer.activations = {[=](Value y) { return activate(y, activation); }};
  return run_and_store(n, layer, x, 4, 1);
}

Value single_rnn(const Call& n) {
  return squeeze(run_rnn(n, unsqueeze(n.input(0), 0), n.options<schema::RNNOptions>().fused_activation_function()), 0);
}

Value sequence_rnn(const Call& n) {
  const auto& options = n.options<schema::SequenceRNNOptions>();
  return time_first(run_rnn(n, time_first(n.input(0), options.time_major()), options.fused_activation_function()),
                    options.time_major());
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm},
      {"LSTM", single_lstm},
      {"RNN", single_rnn},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_lstm},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", sequence_rnn},
  };
}

}  // namespace dunnock::tflite
