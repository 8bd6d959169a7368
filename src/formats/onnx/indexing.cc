// Operators that read or write at computed positions.
#include "ops/indexing.h"

#include "core/axes.h"
#include "formats/onnx/operator.h"
#include "formats/unique.h"
#include "ops/constants.h"
#include "ops/normalize.h"

namespace dunnock::onnx {
namespace {

// scatter(x, updates, combine) is one of the two forms.
template <class Scatter>
Value scatter_with_reduction(const Call& n, Scatter scatter) {
  constexpr Combine kCombines[] = {std::nullopt, BinaryKind::add, BinaryKind::mul, BinaryKind::max, BinaryKind::min};
  const int reduction = n.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const Value x = n.input(0);
  const Value updates = n.input(2);
  if (reduction < std::ssize(kCombines)) return scatter(x, updates, kCombines[reduction]);
  const auto ones = [&](Value like) { return full(n.graph(), like.dtype(), like.shape(), 1); };
  const Value counts = scatter(ones(x), ones(updates), BinaryKind::add);
  return binary(is_float(x.dtype()) ? BinaryKind::div : BinaryKind::floor_div, scatter(x, updates, BinaryKind::add),
                counts);
}

Value scatter_along_axis(const Call& n) {
  return scatter_with_reduction(n, [&](Value x, Value updates, Combine combine) {
    return scatter_elements(x, n.input(1), updates, n.integer("axis", 0), combine);
  });
}

Value scatter_at_tuples(const Call& n) {
  return scatter_with_reduction(
      n, [&](Value x, Value updates, Combine combine) { return scatter_nd(x, n.input(1), updates, combine); });
}

Value tensor_scatter(const Call& n) {
  const Value cache = n.input(0);
  const Value update = n.input(1);
  const int axis = normalize_axis(n.integer("axis", -2), cache.rank());
  Value positions = iota(n.graph(), update.dim(axis), axis, cache.rank());
  if (n.optional(2)) positions = positions + along_axis(n.input(2), 0, cache.rank());
  if (n.choice("mode", {"linear", "circular"}) == 1) {
    positions = binary(BinaryKind::floor_mod, positions, scalar_like(positions, static_cast<double>(cache.dim(axis))));
  }
  return scatter_elements(cache, broadcast(positions, update.shape()), update, axis);
}

Value one_hot_axis(const Call& n) {
  const int64_t depth = n.lowering().known_integer(n.input(1));
  const Value given = cast(n.input(0), DType::i64);
  const Value indices = select(less(given, scalar_like(given, 0)), given + static_cast<double>(depth), given);
  return one_hot(indices, depth, n.integer("axis", -1), take(n.input(2), 0, 1), take(n.input(2), 0, 0));
}

// The column less the row, for each entry of a matrix.
Value diagonal_numbers(Value x) {
  return iota(x.graph(), x.dim(-1), 1, 2) - iota(x.graph(), x.dim(-2), 0, 2);
}

Value triangle(const Call& n) {
  const Value x = n.input(0);
  const Value k = n.optional(1) ? n.input(1) : full(n.graph(), DType::i64, {}, 0);
  return select(n.flag("upper", true) ? less_equal(k, diagonal_numbers(x)) : less_equal(diagonal_numbers(x), k), x,
                scalar_like(x, 0));
}

Value eye_like(const Call& n) {
  const Value numbers = diagonal_numbers(n.input(0));
  const Value ones = equal(numbers, scalar_like(numbers, static_cast<double>(n.integer("k", 0))));
  return cast(ones, n.has("dtype") ? dtype_for(n.integer("dtype")) : n.input(0).dtype());
}

Value flattened_unless_axis(const Call& n) {
  return n.has("axis") ? n.input(0) : reshape(n.input(0), {n.input(0).elements()});
}

Value compress(const Call& n) {
  return gather(flattened_unless_axis(n), true_positions(n.lowering(), n.input(1)), n.integer("axis", 0));
}

Value reverse_sequence(const Call& n) {
  return reverse_sequences(n.input(0), n.input(1), n.integer("time_axis", 0), n.integer("batch_axis", 1));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Compress", compress, "axis"},
      {"EyeLike", eye_like, "dtype k"},
      {"Gather", [](const Call& n) { return gather(n.input(0), n.input(1), n.integer("axis", 0)); }, "axis"},
      {"GatherElements", [](const Call& n) { return gather_elements(n.input(0), n.input(1), n.integer("axis", 0)); },
       "axis"},
      {"GatherND", [](const Call& n) { return gather_nd(n.input(0), n.input(1), n.integer("batch_dims", 0)); },
       "batch_dims"},
      {"NonZero", [](const Call& n) { return transpose(nonzero_indices(n.lowering(), n.input(0)), {1, 0}); }},
      {"OneHot", one_hot_axis, "axis"},
      {"ReverseSequence", reverse_sequence, "batch_axis time_axis"},
      {"Scatter", scatter_along_axis, "axis"},
      {"ScatterElements", scatter_along_axis, "axis reduction"},
      {"ScatterND", scatter_at_tuples, "reduction"},
      {"TensorScatter", tensor_scatter, "axis mode"},
      {"Trilu", triangle, "upper"},
      {"Unique",
       [](const Call& n) {
         return unique(n.lowering(), flattened_unless_axis(n), n.integer("axis", 0), n.flag("sorted", true));
       },
       "axis sorted"},
  };
}

}  // namespace dunnock::onnx
