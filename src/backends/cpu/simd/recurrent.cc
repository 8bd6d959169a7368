// One step of a GRU or an LSTM, after its products.
#include "backends/cpu/simd/functions.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

void gru_cell(const GruCellArgs& args) {
  const GruCellArgs s = args;
  for_each_vector(s.units, [&](int64_t unit, auto access) DUNNOCK_INLINE_LAMBDA {
    const auto of = [&](const float* sums, int gate)
                        DUNNOCK_INLINE_LAMBDA { return access.load(sums + gate * s.units + unit); };
    const auto own = [&](int gate) DUNNOCK_INLINE_LAMBDA { return of(s.from_state, gate) + of(s.state_bias, gate); };
    const Vec update = sigmoid_of(of(s.from_input, 0) + own(0));
    const Vec candidate = tanh_of(hn::MulAdd(sigmoid_of(of(s.from_input, 1) + own(1)), own(2), of(s.from_input, 2)));
    access.store(hn::MulAdd(update, of(s.hidden_before, 0) - candidate, candidate), s.hidden + unit);
  });
}

void lstm_cell(const LstmCellArgs& args) {
  const LstmCellArgs s = args;
  for_each_vector(s.units, [&](int64_t unit, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec gates[4];
    DUNNOCK_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int64_t at = unit + i * s.units;
      const Vec sum = access.load(s.from_input + at) + access.load(s.from_state + at);
      gates[i] = i < 3 ? sigmoid_of(sum) : tanh_of(sum);
      access.store(gates[i], s.gates + at);
    }
    const Vec cell = clamped(hn::MulAdd(gates[2], access.load(s.cell_before + unit), gates[0] * gates[3]),
                             -s.cell_limit, s.cell_limit);
    access.store(cell, s.cell + unit);
    access.store(gates[1] * tanh_of(cell), s.hidden + unit);
  });
}

void lstm_cell_gradient(const LstmCellGradientArgs& args) {
  const LstmCellGradientArgs s = args;
  const Vec one = splat(1);
  for_each_vector(s.units, [&](int64_t unit, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec gates[4];
    DUNNOCK_UNROLL
    for (int i = 0; i < 4; ++i) gates[i] = access.load(s.gates + unit + i * s.units);
    const Vec shown = tanh_of(access.load(s.cell + unit));
    const Vec dh = access.load(s.from_output + unit) + access.load(s.from_next + unit);
    const Vec dc = hn::MulAdd(dh * gates[1], hn::NegMulAdd(shown, shown, one), access.load(s.cell_gradient + unit));
    const Vec of_gates[] = {dc * gates[3], dh * shown, dc * access.load(s.cell_before + unit), dc * gates[0]};
    DUNNOCK_UNROLL
    for (int i = 0; i < 4; ++i)
      access.store(of_gates[i] * hn::NegMulAdd(gates[i], gates[i], i < 3 ? gates[i] : one),
                   s.sum_gradients + unit + i * s.units);
    access.store(dc * gates[2], s.cell_gradient + unit);
  });
}

}  // namespace

void add_recurrent_cells(Simd& table) {
  table.gru_cell = gru_cell;
  table.lstm_cell = lstm_cell;
  table.lstm_cell_gradient = lstm_cell_gradient;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
