// The arguments of the inner loops of training and of recurrent cells. See simd.h, which includes this.
#pragma once

#include "backends/cpu/simd_integer.h"

namespace dunnock::cpu {

// Adds the sum of each column of a to `sums`. With a `b`, it also adds that of a * (b - centre) to `products`.
struct ColumnSumArgs {
  Block a;
  Block b;
  const float* centre;
  int64_t rows;
  int64_t columns;
  float* sums;
  float* products;
  bool centres_a;  // a counts less the centre too.
};

// `matrix` is [tile + 2][3]. The pitches of `planes` go from one tap or point to the next, and its rows are not used.
struct WinogradFilterArgs {
  RowsOf<float, float> planes;
  int tile;
  const float* matrix;
  bool backwards;
  bool adds;
};

// See Update in ops/update.h.
struct UpdateArgs {
  float* weights;
  float* moments[2];  // Null for those that the optimiser lacks.
  const float* gradient;
  int64_t count;
  float factor;
  float shrink;  // AdamW's factor for the weights.
  float decay;
  float rate;
  float root_correction;
  float beta1;
  float beta2;
  float rest1;  // 1 - beta1, and the same for beta2.
  float rest2;
  float epsilon;
  bool looks_ahead;
};

// One step of one sample. The gates and their sums are 4 * units long.
struct LstmCellArgs {
  int64_t units;
  const float* from_input;  // This and the next add up to the sums of the gates.
  const float* from_state;
  float* gates;
  const float* cell_before;
  float* cell;
  float* hidden;
  float cell_limit;
};

// The same for 3 * units.
struct GruCellArgs {
  int64_t units;
  const float* from_input;
  const float* from_state;
  const float* state_bias;
  const float* hidden_before;
  float* hidden;
};

struct LstmCellGradientArgs {
  int64_t units;
  const float* gates;
  const float* cell_before;
  const float* cell;
  const float* from_output;  // This and the next add up to the gradient of the hidden state.
  const float* from_next;
  float* cell_gradient;  // Becomes that of the cell before.
  float* sum_gradients;
};

}  // namespace dunnock::cpu
