// Exact products of bytes on the GEMM core, and what becomes of their sums.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/integers.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// The finishes that follow deep sums, where a trip through the first-level cache costs little and saves much code.
template <int kVectors>
HWY_NOINLINE void finish_from_memory(const Int* sums, int64_t rows, const GemmArgs& g, const IntegerFinish& f,
                                     int64_t top) {
  const int64_t columns = g.columns;
  const int64_t pitch = g.c_pitch;
  const Part last(columns - (kVectors - 1) * kLanes);
  const auto for_each_place = [&](auto visit) DUNNOCK_INLINE_LAMBDA {
    DUNNOCK_UNROLL
    for (int vector = 0; vector < kVectors - 1; ++vector) visit(vector, Whole());
    visit(kVectors - 1, last);
  };
  if (f.output == IntegerOutput::sums) {
    for (auto* out = static_cast<int32_t*>(g.c) + top * pitch; rows > 0; --rows, sums += kVectors, out += pitch) {
      for_each_place([&](int v, auto access) DUNNOCK_INLINE_LAMBDA { store_narrowed(sums[v], out + v * kLanes, access); });
    }
    return;
  }
  Vec multipliers[kVectors];
  for_each_place([&](int v, auto) DUNNOCK_INLINE_LAMBDA { multipliers[v] = Whole().load(f.multipliers + v * kLanes); });
  const auto real = [&](int v) DUNNOCK_INLINE_LAMBDA { return hn::ConvertTo(kFloats, sums[v]) * multipliers[v]; };
  if (f.output == IntegerOutput::reals) {
    for (auto* out = static_cast<float*>(g.c) + top * pitch; rows > 0; --rows, sums += kVectors, out += pitch) {
      for_each_place([&](int v, auto access) DUNNOCK_INLINE_LAMBDA { access.store(real(v), out + v * kLanes); });
    }
    return;
  }
  auto* out = static_cast<uint8_t*>(g.c) + top * pitch;
  const Limiter limit(f.rounding);
  Int steps[kVectors];
  if (f.addend == nullptr) {
    for (const Packer packer(f.rounding); rows > 0; --rows, sums += kVectors, out += pitch) {
      for_each_place([&](int v, auto) DUNNOCK_INLINE_LAMBDA { steps[v] = nearest(limit(real(v))); });
      packer.store(steps, out, columns);
    }
    return;
  }
  const Vec shift = splat(static_cast<float>(f.rounding.zero) - f.sum.terms[0].zero);
  const Vec factor = splat(f.sum.terms[0].factor);
  const Centrer centre(f.sum.terms[1]);
  const int64_t addend_pitch = f.addend_pitch;
  const uint8_t* addend = f.addend + top * addend_pitch;
  for (const Packer packer(f.sum.rounding); rows > 0; --rows, sums += kVectors, out += pitch, addend += addend_pitch) {
    for_each_place([&](int v, auto access) DUNNOCK_INLINE_LAMBDA {
      steps[v] = nearest((hn::Round(limit(real(v))) + shift) * factor + centre(load_widened(addend + v * kLanes, access)));
    });
    packer.store(steps, out, columns);
  }
}

template <class IntegerDot, bool kIsLaneWise>
struct IntegerProduct {
  using Dot = IntegerDot;
  static constexpr bool kLaneWise = kIsLaneWise;

  static void run(const GemmArgs& g, const IntegerFinish& f) { multiply(g, IntegerProduct{f}); }

  template <int kRows, int kVectors>
  HWY_INLINE void start(Int (&sums)[kRows][kVectors], const GemmArgs& /*g*/, int64_t top) const {
    for_each_sum(sums, [&](Int& sum, int, int v) DUNNOCK_INLINE_LAMBDA { sum = hn::LoadU(kInts, f.bias + v * kLanes); });
    for (int i = 0; i < f.correction_count; ++i) {
      const IntegerFinish::Correction term = f.corrections[i];
      for_each_sum(sums, [&](Int& sum, int row, int v) DUNNOCK_INLINE_LAMBDA {
        sum = sum + hn::Set(kInts, term.rows[top + row]) * hn::LoadU(kInts, term.columns + v * kLanes);
      });
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void finish(Int (&sums)[kRows][kVectors], const GemmArgs& g, int64_t top) const {
    if (f.output != IntegerOutput::bytes || f.addend != nullptr || f.may_overflow) {
      Int tile[kRows * kVectors];
      for_each_sum(sums, [&](Int& sum, int row, int v) DUNNOCK_INLINE_LAMBDA { tile[row * kVectors + v] = sum; });
      return finish_from_memory<kVectors>(tile, kRows, g, f, top);
    }
    for_each_sum(sums, [&, multipliers = f.multipliers](Int& sum, int, int v) DUNNOCK_INLINE_LAMBDA {
      sum = nearest(hn::ConvertTo(kFloats, sum) * Whole().load(multipliers + v * kLanes));
    });
    const Packer packer(f.rounding);
    const int64_t pitch = g.c_pitch;
    const int64_t columns = g.columns;
    auto* out = static_cast<uint8_t*>(g.c) + top * pitch;
    // Narrow rows that follow each other fill whole vectors together.
    if (kVectors < 4 && pitch == kVectors * kLanes && columns == pitch) {
      const auto at = [&](int i) DUNNOCK_INLINE_LAMBDA { return sums[smaller(i / kVectors, kRows - 1)][i % kVectors]; };
      DUNNOCK_UNROLL
      for (int i = 0; i < kRows * kVectors; i += 4) {
        store_first(kBytes, packer.pack(at(i), at(i + 1), at(i + 2), at(i + 3)), out + i * kLanes,
                    (kRows * kVectors - i) * kLanes);
      }
      return;
    }
    DUNNOCK_UNROLL
    for (int row = 0; row < kRows; ++row, out = opaque(out + pitch)) packer.store(sums[row], out, columns);
  }

  const IntegerFinish& f;
};

}  // namespace

void add_integer_products(Simd& table) {
  table.integer_gemm = IntegerProduct<ByteDot, false>::run;
  table.integer_depthwise = IntegerProduct<LaneByteDot, true>::run;
  table.integer_step = 4 * ByteDot::kWords;
  table.integer_speed = ByteDot::kSpeed;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
