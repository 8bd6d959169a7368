// Plain recurrent layers over a whole sequence.
#pragma once

#include "graph/graph.h"

namespace dunnock {

struct LstmAttributes {
  float cell_limit;  // Infinite wherever a gradient is taken.
  void fields(auto field) const { field("cell_limit", cell_limit); }
};

// The gates are stacked as input, output, forget and cell.
// Inputs: the input's part of the gates as [batch, time, 4 * units], the state's weights as [4 * units, units], and the
// first hidden state and cell. Gives the hidden state, the cell and the activated gates of every step.
struct Lstm final : OpWith<LstmAttributes> {
  using OpWith::OpWith;
  enum Input : uint8_t { kProjected, kWeights, kHidden, kCell };

  std::string_view name() const override { return "lstm"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// The gates are stacked as update, reset and hidden, and the reset comes after the product. The inputs are those of an
// LSTM, with the bias of the state's product in place of the cell. Gives the hidden state of every step.
struct Gru final : Op {
  enum Input : uint8_t { kProjected, kWeights, kHidden, kBias };

  std::string_view name() const override { return "gru"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

Value limited_cell(Value cell, float limit);

// Gives the gradients of the gates' sums, of the first hidden state, and of the first cell.
struct LstmGradient final : Op {
  // The last is optional.
  enum Input : uint8_t { kGates, kWeights, kCells, kFirstCell, kHiddenGradient, kCellGradient };

  std::string_view name() const override { return "lstm_gradient"; }
  Types infer(Inputs inputs) const override {
    return {inputs[kGates].type(), inputs[kFirstCell].type(), inputs[kFirstCell].type()};
  }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

}  // namespace dunnock
