#include "ops/elementwise.h"

#include <cmath>
#include <functional>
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

[[gnu::always_inline]] inline double compute(BinaryKind kind, double a, double b) {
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

// Neighbouring elements of a result. In each operand they start at `first`, and lie `step` apart.
struct Run {
  static constexpr int64_t kLongest = 256;

  int64_t position = 0;
  int64_t length = 0;
  std::array<int64_t, 3> first{};
  std::array<int64_t, 3> step{};
};

void visit_runs(Arrays in, const Array& out, const std::function<void(const Run&)>& visit) {
  std::array<Dims, 3> strides;
  for (size_t i = 0; i < in.size(); ++i) strides[i] = broadcast_strides(in[i].shape());
  // The last axes make one line, as far as each operand either goes along them or stays.
  Shape outer = out.shape();
  int64_t length = 1;
  Run run;
  for (int axis = outer.size() - 1; axis >= 0; length *= std::exchange(outer[axis--], 1)) {
    bool continues = true;
    for (size_t i = 0; i < in.size() && outer[axis] > 1; ++i) {
      const int64_t stride = axis < strides[i].size() ? strides[i][axis] : 0;
      if (length == 1) run.step[i] = stride;
      continues &= stride == run.step[i] * length;
    }
    if (!continues) break;
  }
  for_each_index(outer, [&](const Dims& index, int64_t line) {
    for (size_t i = 0; i < in.size(); ++i) run.first[i] = offset_of(index, strides[i]);
    for (int64_t done = 0; done < length; done += run.length) {
      run.position = line * length + done;
      run.length = std::min(Run::kLongest, length - done);
      visit(run);
      for (size_t i = 0; i < in.size(); ++i) run.first[i] += run.step[i] * run.length;
    }
  });
}

// A function that holds only a reference allocates nothing.
void for_each_run(Arrays in, const Array& out, const auto& visit) {
  visit_runs(in, out, std::cref(visit));
}

// Calls change(a, b) on runs of one or two operands in their wide type. It leaves the results in `a`.
template <class Change>
void map_runs(Arrays in, const Array& out, Change change) {
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for_each_run(in, out, [&](const Run& run) {
      T wide[2][Run::kLongest];
      const auto operand = [&](size_t i) { return std::span<T>(wide[i], run.length); };
      for (size_t i = 0; i < in.size(); ++i)
        load_elements(in[i].dtype(), in[i].data, run.first[i], run.step[i], operand(i));
      change(operand(0), operand(1));
      store_elements<T>(out.dtype(), out.data, run.position, operand(0));
    });
  });
}

void eval_unary(const Unary& op, Arrays in, Arrays out) {
  const bool is_logical = op.kind == UnaryKind::bit_not && in[0].dtype() == DType::boolean;
  map_runs(in, out[0], [&](auto values, auto) {
    for (auto& x : values) x = is_logical ? x == 0 : compute(op.kind, x);
  });
}

void eval_binary(const Binary& op, Arrays in, Arrays out) {
  // This is how batch norm is folded into weights. A product of floats rounds as that of doubles would.
  if (op.kind == BinaryKind::mul && in[0].dtype() == DType::f32) {
    const auto floats = [](const Array& array) { return reinterpret_cast<float*>(array.data); };
    return for_each_run(in, out[0], [a = floats(in[0]), b = floats(in[1]), y = floats(out[0])](const Run& run) {
      for (int64_t i = 0; i < run.length; ++i)
        y[run.position + i] = a[run.first[0] + i * run.step[0]] * b[run.first[1] + i * run.step[1]];
    });
  }
  map_runs(in, out[0], [kind = op.kind](auto a, auto b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = compute(kind, a[i], b[i]);
  });
}

void eval_select(const Select&, Arrays in, Arrays out) {
  with_storage_type(out[0].dtype(), [&]<class S>(S) {
    const auto elements = [](const Array& array) { return reinterpret_cast<S*>(array.data); };
    for_each_run(in, out[0], [&](const Run& run) {
      for (int64_t i = 0; i < run.length; ++i) {
        const int chosen = in[0].data[run.first[0] + i * run.step[0]] != std::byte{0} ? 1 : 2;
        elements(out[0])[run.position + i] = elements(in[chosen])[run.first[chosen] + i * run.step[chosen]];
      }
    });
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
  map_runs(in, out[0], [](auto, auto) {});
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
