#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {

void add_all(Simd& table) {
  table.lanes = kLanes;
  table.panel_vectors = kPanelVectors;
  table.gemm = gemm;
  table.row_gemm = row_gemm;
  table.dots = dots;
  table.window = window;
  table.winograd_input = winograd_input;
  table.winograd_output = winograd_output;
  table.winograd_gradient = winograd_gradient;
  table.winograd_filters = winograd_filters;
  table.map_function = map_function;
  table.fold_columns = fold_columns;
  table.fold_rows = fold_rows;
  table.softmax = softmax;
  table.normalize = normalize;
  table.softmax_gradient = softmax_gradient;
  table.normalize_gradient = normalize_gradient;
  table.copy = copy;
  table.transpose = transpose;
  table.transpose_groups = transpose_groups;
  table.blend = blend;
  table.pick_lanes = pick_lanes;
  table.spin_multiply_adds = spin_multiply_adds;
  add_paired_products(table);
  add_scans(table);
  add_row_winograd(table);
  add_integer_products(table);
  add_short_integers(table);
  add_quantization(table);
  add_lookup(table);
  add_byte_functions(table);
  add_narrow_weights(table);
  add_block_codes(table);
  add_recurrent_cells(table);
  add_training(table);
  add_window_gradients(table);
  add_coded_products(table);
  add_decoding(table);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
