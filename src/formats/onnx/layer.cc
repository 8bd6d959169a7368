// Matrix products and normalisations.
#include "core/axes.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/einsum.h"
#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace dunnock::onnx {
namespace {

Value scaled(Value x, float factor) {
  return factor == 1 ? x : x * factor;
}

Value gemm(const Call& n) {
  require(n.input(1).rank() == 2, "B must be a matrix, not {}", n.input(1).shape());
  const Value a = n.flag("transA") && n.input(0).rank() > 1 ? move_axis(n.input(0), -1, -2) : n.input(0);
  const Value product = scaled(n.flag("transB") ? dense(a, n.input(1)) : matmul(a, n.input(1)), n.real("alpha", 1));
  const float beta = n.real("beta", 1);
  return n.optional(2) && beta != 0 ? product + scaled(n.input(2), beta) : product;
}

Value grouped_matmul(const Call& n) {
  const Value chosen = gather(n.input(1), n.input(2), 0);
  const Value rows = unsqueeze(unsqueeze(n.input(0), 1), 1);
  const Value y = squeeze(matmul(rows, n.flag("transB") ? move_axis(chosen, -1, -2) : chosen), 2);
  return n.optional(3) ? y + gather(n.input(3), n.input(2), 0) : y;
}

// Gaussian elimination. Each round takes the row with the largest first entry, and drops it and the first column.
Value determinant(const Call& n) {
  Value a = n.input(0);
  require(a.dim(-1) == a.dim(-2), "the matrices {} are not square", a.shape());
  const Shape batch = a.shape().range(0, a.rank() - 2);
  Value product = full(n.graph(), a.dtype(), batch + Dims{1, 1}, 1);
  for (int64_t size = a.dim(-1); size > 0; --size) {
    const Value best = reduce(ReduceKind::arg_max, abs(slice(a, -1, 0, 1)), {-2});
    const Value row = gather_elements(a, broadcast(best, batch + Dims{1, size}), -2);
    const Value pivot = slice(row, -1, 0, 1);
    product = product * select(equal(best, scalar_like(best, 0)), pivot, -pivot);
    const Value swapped = select(equal(iota(n.graph(), size, 0, 2), best), slice(a, -2, 0, 1), a);
    const Value divisor = select(equal(pivot, scalar_like(a, 0)), scalar_like(a, 1), pivot);
    a = slice(slice(swapped - slice(swapped, -1, 0, 1) / divisor * row, -2, 1, size - 1), -1, 1, size - 1);
  }
  return reshape(product, batch);
}

// Input `index`, in the type of input 0, and lined up with its axes from the channel axis on.
Value per_channel(const Call& n, size_t index) {
  const Value x = n.input(0);
  const Value parameter = cast(n.input(index), x.dtype());
  return reshape(parameter, parameter.shape() + Dims::filled(std::max(x.rank() - 1 - parameter.rank(), 0), 1));
}

Dims axes_from(int first, Value x) {
  return Dims::iota(x.rank()).range(first, x.rank());
}

// As in PyTorch, the running variance is the unbiased one.
Value live_batch_normalization(const Call& n, TrainingMode& training) {
  if (n.lowering().is_nested()) throw CannotNest();
  const Value x = move_axis(cast(n.input(0), DType::f32), 1, -1);
  const auto vector = [&](size_t input) { return reshape(cast(n.input(input), DType::f32), {x.dim(-1)}); };
  const auto count = static_cast<double>(x.shape().product(0, x.rank() - 1));
  require(count > 1, "live batch norm needs more than one value for each channel; use a larger batch, or freeze it");
  const Values moments = add_node(std::make_shared<Moments>(MomentsAttributes()), {x}).outputs();
  const double rest = 1 - double{n.real("momentum", 0.9f)};
  for (const int i : {0, 1}) {
    const Value seen = reshape(moments[i], {-1}) * (i == 0 ? 1 : count / (count - 1));
    training.statistics.emplace_back(n.input(3 + i), vector(3 + i) + (seen - vector(3 + i)) * rest);
  }
  const Value y = channel_affine(x, moments[0], vector(1) / sqrt(moments[1] + n.real("epsilon", 1e-5f)), vector(2));
  return cast(move_axis(y, -1, 1), n.input(0).dtype());
}

Values batch_normalization(const Call& n) {
  if (TrainingMode* training = n.lowering().training(); training != nullptr && training->has_live_batch_norm)
    return {live_batch_normalization(n, *training)};
  const Value x = n.input(0);
  Value mean = per_channel(n, 3);
  Value variance = per_channel(n, 4);
  Values results(1);
  if (n.flag("training_mode")) {
    const Dims axes = without_axes(Dims::iota(x.rank()), {1});
    const float momentum = n.real("momentum", 0.9f);
    mean = reduce_mean(x, axes);
    variance = reduce_mean(square(x - mean), axes);
    for (const auto& [old, seen] : {std::pair(n.input(3), mean), std::pair(n.input(4), variance)}) {
      results.push_back(old * momentum + cast(reshape(seen, old.shape()), old.dtype()) * (1 - momentum));
    }
  }
  const Value scale = per_channel(n, 1) / sqrt(variance + n.real("epsilon", 1e-5f));
  results[0] = x * scale + (per_channel(n, 2) - mean * scale);
  return results;
}

Value instance_normalization(const Call& n) {
  const Value x = n.input(0);
  return standardize(x, axes_from(2, x), n.real("epsilon", 1e-5f)) * per_channel(n, 1) + per_channel(n, 2);
}

Value group_normalization(const Call& n) {
  const Value x = n.input(0);
  const int64_t groups = n.integer("num_groups");
  require(groups > 0 && x.dim(1) % groups == 0, "{} channels do not make {} groups", x.dim(1), groups);
  const Value rows = reshape(x, {x.dim(0), groups, x.shape().product(1, x.rank()) / groups});
  const Value y = standardize(rows, {2}, n.real("epsilon", 1e-5f));
  // Scale and bias were per group before opset 21.
  if (n.opset() < 21) return reshape(y * along_axis(n.input(1), 1, 3) + along_axis(n.input(2), 1, 3), x.shape());
  return reshape(y, x.shape()) * per_channel(n, 1) + per_channel(n, 2);
}

template <bool kCentered>
Values trailing_normalization(const Call& n) {
  const Value x = n.input(0);
  const Dims axes = axes_from(normalize_axis(n.integer("axis", -1), x.rank()), x);
  const float epsilon = n.real("epsilon", 1e-5f);
  Value y = cast(standardize(x, axes, epsilon, kCentered), n.input(1).dtype()) * n.input(1);
  if (n.optional(2)) y = y + n.input(2);
  if (n.output_count() == 1 || !kCentered) return {y};
  const Value wide = cast(x, dtype_for(n.integer("stash_type", 1)));
  const Value mean = reduce_mean(wide, axes);
  return {y, mean, 1 / sqrt(reduce_mean(square(wide - mean), axes) + epsilon)};
}

Value mean_variance_normalization(const Call& n) {
  const Dims axes = n.has("axes") ? n.dims("axes") : Dims{0, 2, 3};
  const Value centered = n.input(0) - reduce_mean(n.input(0), axes);
  return centered / (sqrt(reduce_mean(square(centered), axes)) + n.real("epsilon", 1e-9f));
}

Value lrn(const Call& n) {
  const int64_t size = n.integer("size");
  require(size > 0, "the size must be positive");
  return local_response_norm(n.input(0), 1, (size - 1) / 2, size / 2, n.real("bias", 1),
                             n.real("alpha", 1e-4f) / static_cast<double>(size), n.real("beta", 0.75f));
}

}  // namespace

Operators layer_operators() {
  return {
      {"BatchNormalization", batch_normalization, "epsilon momentum spatial training_mode"},
      {"Det", determinant},
      {"Einsum", [](const Call& n) { return einsum(n.string("equation"), n.inputs()); }, "equation"},
      {"GroupedMatMul", grouped_matmul, "transB"},
      {"SimplifiedLayerNormalization", trailing_normalization<false>, "axis epsilon stash_type"},
      {"Gemm", gemm, "alpha beta transA transB"},
      {"GroupNormalization", group_normalization, "epsilon num_groups stash_type"},
      {"InstanceNormalization", instance_normalization, "epsilon"},
      {"LRN", lrn, "alpha beta bias size"},
      {"LayerNormalization", trailing_normalization<true>, "axis epsilon stash_type"},
      {"MatMul", [](const Call& n) { return matmul(n.input(0), n.input(1)); }},
      {"MeanVarianceNormalization", mean_variance_normalization, "axes epsilon"},
      {"RMSNormalization", trailing_normalization<false>, "axis epsilon stash_type"},
  };
}

}  // namespace dunnock::onnx
