#include "backends/cpu/simd/vector.h"

#define DUNNOCK_QUOTE(name) #name
#define DUNNOCK_NAME_OF(name) DUNNOCK_QUOTE(name)

namespace dunnock::cpu::DUNNOCK_ISA {

extern const Simd kTable;
constinit const Simd kTable = {
    .name = DUNNOCK_NAME_OF(DUNNOCK_ISA),
    .lanes = kLanes,
    .panel_vectors = kPanelVectors,
    .gemm = gemm,
    .dots = dots,
    .window = window,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .map_function = map_function,
    .fold_columns = fold_columns,
    .fold_rows = fold_rows,
    .softmax = softmax,
    .normalize = normalize,
    .copy = copy,
    .transpose = transpose,
    .blend = blend,
    .pick_lanes = pick_lanes,
    .spin_multiply_adds = spin_multiply_adds,
};

}  // namespace dunnock::cpu::DUNNOCK_ISA
