#include "ops/fourier.h"

#include <bit>
#include <complex>
#include <numbers>

#include "core/axes.h"
#include "core/check.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// Up to this length one dense product is faster than two smaller ones with a transpose between them.
constexpr int64_t kMaxRadix = 64;
constexpr int64_t kMaxLength = 1 << 28;

// exp(-2 pi i turns / period). Half a turn is exact, so the highest bin of a real signal is real.
std::complex<double> rotation(int64_t turns, int64_t period) {
  if (2 * (turns % period) == period) return -1;
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(turns % period) / static_cast<double>(period));
}

template <class Change>
Complex each(const Complex& x, Change change) {
  return {change(x.real), x.imaginary ? change(x.imaginary) : Value()};
}

Complex operator*(const Complex& a, const Complex& b) {
  if (!a.imaginary) return {a.real * b.real, a.real * b.imaginary};
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Complex table(Value like, const Shape& shape, const char* name,
              const std::function<std::complex<double>(int64_t)>& entry) {
  const TensorType type = {like.dtype(), shape};
  return {tabulate(like.graph(), type, Digest{}.then(name, "real"), [=](int64_t i) { return entry(i).real(); }),
          tabulate(like.graph(), type, Digest{}.then(name, "imaginary"), [=](int64_t i) { return entry(i).imag(); })};
}

// All of these transform the rows of a matrix.
Complex transform(const Complex& x);

Complex by_one_product(const Complex& x) {
  const int64_t n = x.real.dim(1);
  const Complex w = table(x.real, {n, n}, "dft", [n](int64_t i) { return rotation(i / n * (i % n), n); });
  Value weights = concat({w.real, w.imaginary}, 1);
  if (x.imaginary) weights = concat({weights, concat({-w.imaginary, w.real}, 1)}, 0);
  const Value y = matmul(x.imaginary ? concat({x.real, x.imaginary}, 1) : x.real, weights);
  return {slice(y, 1, 0, n), slice(y, 1, n, n)};
}

// Cooley and Tukey: a row is a matrix whose columns are transformed, twiddled, and transformed along its rows.
Complex by_factors(const Complex& x, int64_t height) {
  const int64_t n = x.real.dim(1);
  const int64_t width = n / height;
  const auto swapped = [](const Complex& z, int64_t rows, int64_t columns) {
    return each(
        z, [&](Value part) { return reshape(transpose(reshape(part, {-1, rows, columns}), {0, 2, 1}), {-1, rows}); });
  };
  const Complex columns =
      each(transform(swapped(x, height, width)), [&](Value part) { return reshape(part, {-1, width, height}); });
  const Complex twiddles =
      table(x.real, {width, height}, "twiddle", [=](int64_t i) { return rotation(i / height * (i % height), n); });
  const Complex rows = transform(swapped(columns * twiddles, width, height));
  return each(swapped(rows, height, width), [&](Value part) { return reshape(part, {-1, n}); });
}

Complex inverse_transform(const Complex& x) {
  const auto conjugate = [](const Complex& z) { return Complex{z.real, z.imaginary ? -z.imaginary : Value()}; };
  return each(conjugate(transform(conjugate(x))), [](Value part) { return part / static_cast<double>(part.dim(1)); });
}

// Bluestein: a transform of any length is a convolution with a chirp, which is done at a power of two.
Complex by_chirp(const Complex& x) {
  const int64_t n = x.real.dim(1);
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Complex chirp = table(x.real, {1, n}, "chirp", [n](int64_t i) { return rotation(i * i, 2 * n); });
  const auto wrapped = [&](Value part) {
    return concat({with_length(part, -1, size - n + 1), reverse(slice(part, 1, 1, n - 1), 1)}, 1);
  };
  const Complex filter = transform(each({chirp.real, -chirp.imaginary}, wrapped));
  const Complex product = transform(each(x * chirp, [&](Value part) { return with_length(part, -1, size); })) * filter;
  return each(inverse_transform(product), [&](Value part) { return slice(part, 1, 0, n); }) * chirp;
}

Complex transform(const Complex& x) {
  const int64_t n = x.real.dim(1);
  if (n <= kMaxRadix) return by_one_product(x);
  // The largest factor up to the square root keeps the two transforms near each other in size.
  int64_t factor = 1;
  for (int64_t candidate = 2; candidate * candidate <= n; ++candidate) factor = n % candidate == 0 ? candidate : factor;
  return factor > 1 ? by_factors(x, n / factor) : by_chirp(x);
}

}  // namespace

Complex fourier(Complex x, int64_t axis, int64_t length, bool inverse) {
  require(length > 0 && length <= kMaxLength && is_float(x.real.dtype()), "cannot transform {} to a length of {}",
          x.real.type(), length);
  x = each(x, [&](Value part) { return with_length(move_axis(part, axis, -1), -1, length); });
  const Shape shape = x.real.shape();
  x = each(x, [&](Value part) { return reshape(part, {-1, length}); });
  return each(inverse ? inverse_transform(x) : transform(x),
              [&](Value part) { return move_axis(reshape(part, shape), -1, axis); });
}

Complex first_half(const Complex& x, int64_t axis) {
  return each(x, [&](Value part) { return slice(part, axis, 0, part.dim(axis) / 2 + 1); });
}

Complex unpack_complex(Value x) {
  require(x.dim(-1) == 1 || x.dim(-1) == 2, "the last axis of a signal must have size 1 or 2, not {}", x.dim(-1));
  return {take(x, -1, 0), x.dim(-1) == 2 ? take(x, -1, 1) : Value()};
}

Value pack_complex(const Complex& x) {
  return stack({x.real, x.imaginary}, -1);
}

}  // namespace dunnock
