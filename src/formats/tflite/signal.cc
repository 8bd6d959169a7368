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

// Parts that were only packed and reshaped are taken as they were.
Complex parts_of(const Call& n) {
  Value source = n.input(0);
  while (produced_by<Reshape>(source)) source = source.producer().input(0);
  const Node& packing = (produced_by<Bitcast>(source) ? source.producer().input(0) : source).producer();
  if (packing.as<Concat>() && packing.output().dtype() == DType::f32 && packing.input(0).dim(-1) == 1 &&
      packing.inputs().size() == 2)
    return {reshape(packing.input(0), n.input(0).shape()), reshape(packing.input(1), n.input(0).shape())};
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
