// Operators that read or write at computed positions.
#include "ops/indexing.h"

#include <cfloat>

#include "core/axes.h"
#include "formats/tflite/operator.h"
#include "formats/unique.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace dunnock::tflite {
namespace {

// With batch axes, each sample has indices of its own.
Value gather_axis(const Call& n) {
  const auto& options = n.options<schema::GatherOptions>();
  const Value x = n.input(0);
  const Value indices = n.input(1);
  if (options.batch_dims() == 0) return gather(x, indices, options.axis());
  const int axis = normalize_axis(options.axis(), x.rank());
  const int shared =
      options.batch_dims() == indices.rank() ? indices.rank() : normalize_axis(options.batch_dims(), indices.rank());
  require(shared <= axis, "batch_dims must not be past the axis");
  Value y = gather_nd(move_axis(x, axis, shared), unsqueeze(indices, -1), shared);
  for (int between = 0; between < axis - shared; ++between)
    y = move_axis(y, indices.rank() + between, shared + between);
  return y;
}

Value scatter_into_zeros(const Call& n) {
  return scatter_nd(full(n.graph(), n.input(1).dtype(), n.dims(2), 0), n.input(0), n.input(1), BinaryKind::add);
}

Value sparse_to_dense(const Call& n) {
  const Shape shape = n.dims(1);
  const Value indices = reshape(n.input(0), {-1, shape.size()});
  return scatter_nd(broadcast(reshape(n.input(3), {}), shape), indices, broadcast(n.input(2), {indices.dim(0)}));
}

// Entries with a negative segment go to one extra row.
Value combine_segments(const Call& n, BinaryKind kind, int64_t count) {
  const Value x = n.input(0);
  const Value ids = n.input(1);
  const double largest = is_float(x.dtype()) ? FLT_MAX : INT32_MAX;
  const double start = kind == BinaryKind::max   ? -largest - (is_float(x.dtype()) ? 0 : 1)
                       : kind == BinaryKind::min ? largest
                       : kind == BinaryKind::mul ? 1
                                                 : 0;
  require(count >= 0 && count < INT32_MAX, "there cannot be {} segments", count);
  const Value rows = select(less(ids, scalar_like(ids, 0)), scalar_like(ids, static_cast<double>(count)), ids);
  const Value initial = full(n.graph(), x.dtype(), Dims{count + 1} + x.shape().range(ids.rank(), x.rank()), start);
  return slice(scatter_nd(initial, unsqueeze(rows, -1), x, kind), 0, 0, count);
}

template <BinaryKind kKind>
Value unsorted_segments(const Call& n) {
  return combine_segments(n, kKind, n.integer(2));
}

Value segment_sum(const Call& n) {
  return combine_segments(n, BinaryKind::add, n.lowering().known_integer(reduce_max(n.input(1), {0}) + 1));
}

// The start is moved so that the update fits.
Value dynamic_update_slice(const Call& n) {
  const Value x = n.input(0);
  const Value update = n.input(1);
  const Dims strides = row_major_strides(x.shape());
  Value offsets = full(n.graph(), DType::i64, {}, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value start =
        clamp(cast(take(n.input(2), 0, axis), DType::i64), 0, static_cast<double>(x.dim(axis) - update.dim(axis)));
    offsets =
        offsets + (start + iota(n.graph(), update.dim(axis), axis, x.rank())) * static_cast<double>(strides[axis]);
  }
  return reshape(scatter_nd(reshape(x, {x.elements()}), unsqueeze(offsets, -1), update), x.shape());
}

Value with_diagonal(Value x, Value diagonal) {
  const Value is_diagonal = equal(iota(x.graph(), x.dim(-1), 1, 2), iota(x.graph(), x.dim(-2), 0, 2));
  return select(is_diagonal, unsqueeze(with_length(diagonal, -1, x.dim(-2)), -1), x);
}

Value matrix_diagonal(const Call& n) {
  const Value diagonal = n.input(0);
  return with_diagonal(full(n.graph(), diagonal.dtype(), diagonal.shape() + Dims{diagonal.dim(-1)}, 0), diagonal);
}

Value one_hot_axis(const Call& n) {
  return one_hot(n.input(0), n.integer(1), n.options<schema::OneHotOptions>().axis(), reshape(n.input(2), {}),
                 reshape(n.input(3), {}));
}

Value reverse_sequence(const Call& n) {
  const auto& options = n.options<schema::ReverseSequenceOptions>();
  return reverse_sequences(n.input(0), n.input(1), options.seq_dim(), options.batch_dim());
}

Values top(const Call& n) {
  const Values results = top_k(n.input(0), n.integer(1), -1);
  return {results[0], cast(results[1], n.output_dtype(1))};
}

Values distinct(const Call& n) {
  const Values results = unique(n.lowering(), n.input(0), 0, false);
  return {results[0], cast(results[2], n.output_dtype(1))};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice},
      {"EMBEDDING_LOOKUP", [](const Call& n) { return gather(n.input(1), n.input(0), 0); }},
      {"GATHER", gather_axis},
      {"GATHER_ND", [](const Call& n) { return gather_nd(n.input(0), n.input(1)); }},
      {"MATRIX_DIAG", matrix_diagonal},
      {"MATRIX_SET_DIAG", [](const Call& n) { return with_diagonal(n.input(0), n.input(1)); }},
      {"ONE_HOT", one_hot_axis},
      {"REVERSE_SEQUENCE", reverse_sequence},
      {"SCATTER_ND", scatter_into_zeros},
      {"SEGMENT_SUM", segment_sum},
      {"SPARSE_TO_DENSE", sparse_to_dense},
      {"TOPK_V2", top},
      {"UNIQUE", distinct},
      {"UNSORTED_SEGMENT_MAX", unsorted_segments<BinaryKind::max>},
      {"UNSORTED_SEGMENT_MIN", unsorted_segments<BinaryKind::min>},
      {"UNSORTED_SEGMENT_PROD", unsorted_segments<BinaryKind::mul>},
      {"UNSORTED_SEGMENT_SUM", unsorted_segments<BinaryKind::add>},
      {"WHERE", [](const Call& n) { return nonzero_indices(n.lowering(), n.input(0)); }},
  };
}

}  // namespace dunnock::tflite
