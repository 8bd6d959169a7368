// The discrete Fourier transform of any length in O(n log n), built from matrix products. That runs it on the GEMM
// core, and on any backend.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// `imaginary` may be absent in an input.
struct Complex {
  Value real;
  Value imaginary;
};

// Along `axis`, which is first cut or filled with zeros to `length`. The inverse is divided by the length.
Complex fourier(Complex x, int64_t axis, int64_t length, bool inverse = false);
// The first length / 2 + 1 entries, which determine the transform of a real signal.
Complex first_half(const Complex& x, int64_t axis);
// From a last axis of size 1 or 2, and back to one of size 2.
Complex unpack_complex(Value x);
Value pack_complex(const Complex& x);

}  // namespace dunnock
