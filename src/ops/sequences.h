// Plain recurrent layers over a whole sequence.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// The first inputs of both layers: the input's part of the gates as [batch, time, gates * units], the state's weights
// as [gates * units, units], and the first hidden state.
struct SequenceInputs {
  static constexpr int kProjected = 0;
  static constexpr int kWeights = 1;
  static constexpr int kHidden = 2;
};

struct LstmAttributes {
  float cell_limit;  // Infinite wherever a gradient is taken.
  void fields(auto field) const { field("cell_limit", cell_limit); }
};

// The gates are stacked as input, output, forget and cell.
// The last input is the first cell. Gives the hidden state, the cell and the activated gates of every step.
struct Lstm final : OpWith<LstmAttributes>, SequenceInputs {
  using OpWith::OpWith;
  static constexpr int kCell = 3;

  std::string_view name() const override { return "lstm"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// The gates are stacked as update, reset and hidden, and the reset comes after the product. The last input is
// the bias of the state's product. Gives the hidden state of every step.
struct Gru final : Op, SequenceInputs {
  static constexpr int kBias = 3;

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
