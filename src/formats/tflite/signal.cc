// The Fourier transform, and the parts of complex numbers. A complex64 tensor is held as uint64.
#include "formats/tflite/operator.h"
#include "ops/elementwise.h"
#include "ops/fourier.h"
#include "ops/movement.h"

namespace dunnock::tflite {
namespace {

Value real_fft_2d(const Call& n) {
  const Dims lengths = n.dims(1);
  require(lengths.size() == 2, "it needs two lengths, not {}", lengths);
  const Complex rows = first_half(fourier({cast(n.input(0), DType::f32)}, -1, lengths[1]), -1);
  const bool is_one_row = lengths[0] == 1 && rows.real.dim(-2) == 1;
  return bitcast(pack_complex(is_one_row ? rows : fourier(rows, -2, lengths[0])), DType::u64);
}

Complex parts_of(const Call& n) {
  return unpack_complex(bitcast(n.input(0), DType::f32));
}

Value magnitude(const Call& n) {
  const Complex z = parts_of(n);
  return sqrt(square(z.real) + square(z.imaginary));
}

}  // namespace

Operators signal_operators() {
  return {
      {"COMPLEX_ABS", magnitude},
      {"IMAG", [](const Call& n) { return parts_of(n).imaginary; }},
      {"REAL", [](const Call& n) { return parts_of(n).real; }},
      {"RFFT2D", real_fft_2d},
  };
}

}  // namespace dunnock::tflite
