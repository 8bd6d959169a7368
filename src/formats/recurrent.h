// Recurrent layers, for any format.
#pragma once

#include <cmath>

#include "dunnock/ops.h"
#include "formats/lowering.h"

namespace dunnock {

enum class Cell : uint8_t { plain, gru, lstm };

// One direction of one layer. The gates are stacked as ONNX does it: input, output, forget and cell for an LSTM, and
// update, reset and hidden for a GRU. Values that are marked optional may be absent.
struct Recurrence {
  using Function = std::function<Value(Value)>;

  Cell cell;
  Value input_weights;    // [gates * units, inputs]
  Value state_weights;    // [gates * units, outputs]
  Value input_bias = {};  // Optional, as are the rest.
  Value state_bias = {};
  Value peepholes = {};                                 // [3 * units], for the input, output and forget gates.
  std::function<Value(Lowering&, Value)> project = {};  // From the units to the outputs.
  float cell_limit = INFINITY;
  Function round_cell = {};
  std::function<Value(Value x, Value weights, Value bias)> multiply = dense;
  std::vector<Function> activations = {};  // Of the gates, of the candidate, and of an LSTM's cell.
  bool couples_gates = false;              // The forget gate is one less the input gate.
  bool resets_after_product = false;
  bool backwards = false;
  bool is_plain = false;  // It has the usual activations, and none of the optional parts but biases and a limit.
};

// x is [time, batch, inputs], and `state` holds the hidden state and an LSTM's cell, as [batch, size]. With `lengths`,
// each sample stops there, and gives zeros after it. Returns the last state, and then all hidden states.
Values run_recurrence(Lowering& lowering, const Recurrence& layer, Value x, const Values& state, Value lengths = {});

}  // namespace dunnock
