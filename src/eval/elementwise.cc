#include "ops/elementwise.h"

#include <cmath>
#include <utility>

#include "core/axes.h"
#include "eval/evaluate.h"

namespace dunnock {
namespace {

double compute(UnaryKind kind, double x) {
  switch (kind) {
    case UnaryKind::neg: return -x;
    case UnaryKind::abs: return std::abs(x);
    case UnaryKind::sign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case UnaryKind::floor: return std::floor(x);
    case UnaryKind::ceil: return std::ceil(x);
    case UnaryKind::round: return std::nearbyint(x);
    case UnaryKind::sqrt: return std::sqrt(x);
    case UnaryKind::exp: return std::exp(x);
    case UnaryKind::expm1: return std::expm1(x);
    case UnaryKind::log: return std::log(x);
    case UnaryKind::log1p: return std::log1p(x);
    case UnaryKind::erf: return std::erf(x);
    case UnaryKind::sigmoid: return 1 / (1 + std::exp(-x));
    case UnaryKind::tanh: return std::tanh(x);
    case UnaryKind::sin: return std::sin(x);
    case UnaryKind::cos: return std::cos(x);
    case UnaryKind::tan: return std::tan(x);
    case UnaryKind::asin: return std::asin(x);
    case UnaryKind::acos: return std::acos(x);
    case UnaryKind::atan: return std::atan(x);
    case UnaryKind::sinh: return std::sinh(x);
    case UnaryKind::cosh: return std::cosh(x);
    case UnaryKind::asinh: return std::asinh(x);
    case UnaryKind::acosh: return std::acosh(x);
    case UnaryKind::atanh: return std::atanh(x);
    case UnaryKind::bit_not: break;
  }
  return x;
}

template <std::integral T>
T compute(UnaryKind kind, T x) {
  switch (kind) {
    case UnaryKind::neg: return wrapping_mul<T>(x, -1);
    case UnaryKind::abs: return x > 0 ? x : wrapping_mul<T>(x, -1);
    case UnaryKind::sign: return x > 0 ? 1 : x == 0 ? 0 : -1;
    case UnaryKind::bit_not: return ~x;
    default: return x;
  }
}

double compute(BinaryKind kind, double a, double b) {
  switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::sub: return a - b;
    case BinaryKind::mul: return a * b;
    case BinaryKind::div: return a / b;
    case BinaryKind::min: return std::isnan(b) ? b : std::min(a, b);
    case BinaryKind::max: return std::isnan(b) ? b : std::max(a, b);
    case BinaryKind::pow: return std::pow(a, b);
    case BinaryKind::floor_div: return std::floor(a / b);
    case BinaryKind::remainder: return std::fmod(a, b);
    case BinaryKind::atan2: return std::atan2(a, b);
    case BinaryKind::equal: return a == b ? 1 : 0;
    case BinaryKind::less: return a < b ? 1 : 0;
    case BinaryKind::less_equal: return a <= b ? 1 : 0;
    default: break;
  }
  const double rest = std::fmod(a, b);
  return rest == 0 ? std::copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

template <std::integral T>
T power(T base, T exponent) {
  if (std::cmp_less(exponent, 0) && base != 1 && base != T(-1)) return 0;
  T result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if (bits & 1) result = wrapping_mul(result, base);
    base = wrapping_mul(base, base);
  }
  return result;
}

template <std::integral T>
T divide(BinaryKind kind, T a, T b) {
  const bool quotient = kind == BinaryKind::div || kind == BinaryKind::floor_div;
  if (b == 0) return 0;
  if (std::cmp_equal(b, -1)) return quotient ? wrapping_mul(a, b) : 0;
  const bool floored = kind == BinaryKind::floor_div || kind == BinaryKind::floor_mod;
  const bool step_down = floored && a % b != 0 && std::cmp_less(a, 0) != std::cmp_less(b, 0);
  return quotient ? a / b - (step_down ? 1 : 0) : a % b + (step_down ? b : 0);
}

template <std::integral T>
T compute(BinaryKind kind, T a, T b) {
  const bool shifts_out = static_cast<uint64_t>(b) > 63;
  switch (kind) {
    case BinaryKind::add: return wrapping_add(a, b);
    case BinaryKind::sub: return wrapping_add(a, wrapping_mul<T>(b, -1));
    case BinaryKind::mul: return wrapping_mul(a, b);
    case BinaryKind::min: return std::min(a, b);
    case BinaryKind::max: return std::max(a, b);
    case BinaryKind::pow: return power(a, b);
    case BinaryKind::bit_and: return a & b;
    case BinaryKind::bit_or: return a | b;
    case BinaryKind::bit_xor: return a ^ b;
    case BinaryKind::shift_left: return shifts_out ? 0 : a << b;
    case BinaryKind::shift_right: return shifts_out ? a >> 63 >> 1 : a >> b;
    case BinaryKind::equal: return a == b;
    case BinaryKind::less: return a < b;
    case BinaryKind::less_equal: return a <= b;
    default: return divide(kind, a, b);
  }
}

// Calls visit(offsets, position) for each element of the result, with the offset of that element in each operand.
template <size_t kOperands, class Visit>
void for_each_broadcast(Arrays in, const Array& out, Visit visit) {
  std::array<Dims, kOperands> strides;
  for (size_t i = 0; i < kOperands; ++i) strides[i] = broadcast_strides(in[i].shape());
  // The last axes make one run, as far as each operand either goes along them or stays.
  Shape outer = out.shape();
  int64_t length = 1;
  std::array<int64_t, kOperands> steps{};
  for (int axis = outer.size() - 1; axis >= 0; length *= std::exchange(outer[axis--], 1)) {
    bool continues = true;
    for (size_t i = 0; i < kOperands && outer[axis] > 1; ++i) {
      const int64_t stride = axis < strides[i].size() ? strides[i][axis] : 0;
      if (length == 1) steps[i] = stride;
      continues &= stride == steps[i] * length;
    }
    if (!continues) break;
  }
  for_each_index(outer, [&](const Dims& index, int64_t run) {
    std::array<int64_t, kOperands> offsets;
    for (size_t i = 0; i < kOperands; ++i) offsets[i] = offset_of(index, strides[i]);
    for (int64_t position = run * length; position < (run + 1) * length; ++position) {
      visit(offsets, position);
      for (size_t i = 0; i < kOperands; ++i) offsets[i] += steps[i];
    }
  });
}

void eval_unary(const Unary& op, Arrays in, Arrays out) {
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for (int64_t i = 0, count = out[0].elements(); i < count; ++i) {
      const T x = in[0].get<T>(i);
      const bool logical = op.kind == UnaryKind::bit_not && in[0].dtype() == DType::boolean;
      out[0].set<T>(i, logical ? x == 0 : compute(op.kind, x));
    }
  });
}

void eval_binary(const Binary& op, Arrays in, Arrays out) {
  // This is how batch norm is folded into weights. A product of floats rounds as that of doubles would.
  if (op.kind == BinaryKind::mul && in[0].dtype() == DType::f32) {
    const auto floats = [](const Array& array) { return reinterpret_cast<float*>(array.data); };
    return for_each_broadcast<2>(
        in, out[0], [a = floats(in[0]), b = floats(in[1]), y = floats(out[0])](const auto& at, int64_t position) {
          y[position] = a[at[0]] * b[at[1]];
        });
  }
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for_each_broadcast<2>(in, out[0], [&](const auto& at, int64_t position) {
      out[0].set<T>(position, compute(op.kind, in[0].get<T>(at[0]), in[1].get<T>(at[1])));
    });
  });
}

void eval_select(const Select&, Arrays in, Arrays out) {
  for_each_broadcast<3>(in, out[0], [&](const auto& at, int64_t position) {
    const int chosen = in[0].get<int64_t>(at[0]) != 0 ? 1 : 2;
    out[0].copy(position, in[chosen], at[chosen]);
  });
}

void eval_cast(const Cast&, Arrays in, Arrays out) {
  // Most casts widen weights.
  if (out[0].dtype() == DType::f32) {
    return with_storage_type(in[0].dtype(), [&]<class S>(S) {
      const auto* from = reinterpret_cast<const S*>(in[0].data);
      std::transform(from, from + out[0].elements(), reinterpret_cast<float*>(out[0].data),
                     [](S x) { return convert<float>(x); });
    });
  }
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for (int64_t i = 0, count = out[0].elements(); i < count; ++i) out[0].set(i, in[0].get<T>(i));
  });
}

}  // namespace

template <class T>
T combine_elements(BinaryKind kind, T a, T b) {
  return compute(kind, a, b);
}

template double combine_elements(BinaryKind, double, double);
template int64_t combine_elements(BinaryKind, int64_t, int64_t);
template uint64_t combine_elements(BinaryKind, uint64_t, uint64_t);

EvaluatorRows elementwise_evaluators() {
  return {evaluator<Unary, eval_unary>(), evaluator<Binary, eval_binary>(), evaluator<Select, eval_select>(),
          evaluator<Cast, eval_cast>()};
}

}  // namespace dunnock
