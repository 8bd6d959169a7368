// Fourier transforms, windows and mel filters.
#include <cmath>
#include <numbers>

#include "core/axes.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/fourier.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

// The whole spectrum of a real signal of this length, from its first half.
Complex mirrored(const Complex& half, int axis, int64_t length) {
  const auto whole = [&](Value part, double sign) {
    const Value first = with_length(part, axis, length / 2 + 1);
    return concat({first, reverse(slice(first, axis, 1, (length - 1) / 2), axis) * sign}, axis);
  };
  return {whole(half.real, 1), half.imaginary ? whole(half.imaginary, -1) : Value()};
}

Value dft(const Call& n) {
  const Value packed = n.input(0);
  const int64_t given =
      n.optional(2) ? n.lowering().known_integer(n.input(2)) : n.integer("axis", n.opset() < 20 ? 1 : -2);
  const int axis = normalize_axis(given, packed.rank());
  const bool inverse = n.flag("inverse");
  const bool onesided = n.flag("onesided");
  const int64_t natural = inverse && onesided ? 2 * (packed.dim(axis) - 1) : packed.dim(axis);
  const int64_t length = n.optional(1) ? n.lowering().known_integer(n.input(1)) : natural;
  require(length > 0, "the length must be positive, not {}", length);
  const Complex x = unpack_complex(packed);
  if (inverse && onesided) return unsqueeze(fourier(mirrored(x, axis, length), axis, length, true).real, -1);
  const Complex y = fourier(x, axis, length, inverse);
  return pack_complex(onesided ? first_half(y, axis) : y);
}

Value stft(const Call& n) {
  const Value signal = n.input(0).rank() == 2 ? unsqueeze(n.input(0), 2) : n.input(0);
  const int64_t step = n.lowering().known_integer(n.input(1));
  const int64_t length = n.optional(3)   ? n.lowering().known_integer(n.input(3))
                         : n.optional(2) ? n.input(2).dim(0)
                                         : signal.dim(1);
  require(step > 0 && length > 0 && length <= signal.dim(1), "frames of {} in steps of {} do not fit {} samples",
          length, step, signal.dim(1));
  const Value starts = iota(n.graph(), (signal.dim(1) - length) / step + 1, 0, 2) * static_cast<double>(step);
  const Value frames = gather(signal, starts + iota(n.graph(), length), 1);
  const Complex y = fourier(unpack_complex(n.optional(2) ? frames * unsqueeze(n.input(2), 1) : frames), 2, length);
  return pack_complex(n.flag("onesided", true) ? first_half(y, 2) : y);
}

// a0 - a1 cos(x) + a2 cos(2x), over one period.
Value cosine_window(const Call& n, double a0, double a1, double a2 = 0) {
  const int64_t size = n.lowering().known_integer(n.input(0));
  const double step = 2 * std::numbers::pi / static_cast<double>(n.flag("periodic", true) ? size : size - 1);
  const auto element = [=](int64_t i) {
    return a0 - a1 * std::cos(step * static_cast<double>(i)) + a2 * std::cos(2 * step * static_cast<double>(i));
  };
  return tabulate(n.graph(), {dtype_for(n.integer("output_datatype", 1)), {size}},
                  Digest{}.then("window", a0, a1, a2, step), element);
}

// Opset 29 changed the coefficients.
Value hamming_window(const Call& n) {
  return n.opset() < 29 ? cosine_window(n, 25.0 / 46, 21.0 / 46)
                        : cosine_window(n, n.real("alpha", 0.54f), n.real("beta", 0.46f));
}

// Triangles whose corners are evenly spaced on the mel scale, and rounded down to whole bins.
Value mel_weight_matrix(const Call& n) {
  const auto number = [&](size_t input) { return n.lowering().known_number(n.input(input)); };
  const auto to_mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const int64_t bands = n.lowering().known_integer(n.input(0));
  const int64_t length = n.lowering().known_integer(n.input(1));
  const double bins_per_hertz = (number(1) + 1) / number(2);
  const double lowest = to_mel(number(3));
  const double step = (to_mel(number(4)) - lowest) / (number(0) + 2);
  const auto element = [=](int64_t i) {
    const auto corner = [&](int64_t j) {
      return std::floor(700 * (std::pow(10, (lowest + step * static_cast<double>(i % bands + j)) / 2595) - 1) *
                        bins_per_hertz);
    };
    const int64_t bin = i / bands;
    const double past_peak = static_cast<double>(bin) - corner(1);
    return past_peak == 0
               ? 1
               : std::max(1 - past_peak / (corner(past_peak < 0 ? 0 : 2) - corner(1) + std::copysign(1e-9, past_peak)),
                          0.0);
  };
  const TensorType type = {dtype_for(n.integer("output_datatype", 1)), {length / 2 + 1, bands}};
  return tabulate(n.graph(), type, Digest{}.then("mel", bins_per_hertz, lowest, step), element);
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", [](const Call& n) { return cosine_window(n, 0.42, 0.5, 0.08); }, "output_datatype periodic"},
      {"DFT", dft, "axis inverse onesided"},
      {"HammingWindow", hamming_window, "alpha beta output_datatype periodic"},
      {"HannWindow", [](const Call& n) { return cosine_window(n, 0.5, 0.5); }, "output_datatype periodic"},
      {"MelWeightMatrix", mel_weight_matrix, "output_datatype"},
      {"STFT", stft, "onesided"},
  };
}

}  // namespace dunnock::onnx
