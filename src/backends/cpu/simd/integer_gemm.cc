// Exact products of bytes on the GEMM core, and what becomes of their sums.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/integers.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// Calls visit(vector, access) for each vector of a row of a panel.
template <int kVectors, class Visit>
HWY_INLINE void for_each_place(const Part& last, Visit visit) {
  DUNNOCK_UNROLL
  for (int vector = 0; vector < kVectors - 1; ++vector) visit(vector, Whole());
  visit(kVectors - 1, last);
}

// What every tile of a panel needs of its finish. A shallow tile would spend a fifth of its time working that out.
struct PanelFinish {
  HWY_INLINE explicit PanelFinish(const IntegerFinish& f)
      : all(f),
        bias(f.bias + f.column),
        row_offsets(f.row_offsets),
        multipliers(f.multipliers + f.column),
        shifts(f.shifts != nullptr ? f.shifts + f.column : nullptr),
        packer(f.output == IntegerOutput::bytes && f.addends[0].data != nullptr ? f.sum->rounding : f.rounding) {}

  HWY_INLINE void move_on(int64_t columns) {
    bias += columns;
    multipliers += columns;
    if (shifts != nullptr) shifts += columns;
  }

  const IntegerFinish& all;
  const int32_t* bias;
  const int32_t* row_offsets;
  const float* multipliers;
  const float* shifts;
  Packer packer;
};

template <int kRows, int kVectors>
HWY_INLINE void to_reals(const Int (&sums)[kRows][kVectors], const PanelFinish& f, Vec (&reals)[kRows][kVectors]) {
  for_each_sum(reals, [&](Vec& x, int row, int v) DUNNOCK_INLINE_LAMBDA {
    x = hn::ConvertTo(kFloats, sums[row][v]) * Whole().load(f.multipliers + v * kLanes);
  });
  if (f.shifts == nullptr) return;
  for_each_sum(reals, [&](Vec& x, int, int v) DUNNOCK_INLINE_LAMBDA { x = x + Whole().load(f.shifts + v * kLanes); });
}

// Narrow rows fill a vector of bytes together.
template <int kFirst = 0, int kRows, int kVectors>
HWY_INLINE void store_rows(const Packer& packer, const Int (&steps)[kRows][kVectors], uint8_t* out, int64_t pitch,
                           int64_t columns) {
  constexpr int kTogether = 4 / kVectors;
  const auto at = [&](int i) DUNNOCK_INLINE_LAMBDA {
    return steps[smaller(kFirst + i / kVectors % kTogether, kRows - 1)][i % kVectors];
  };
  store_parts<kTogether, smaller(kTogether, kRows - kFirst)>(kBytes, packer.pack(at(0), at(1), at(2), at(3)), out,
                                                             pitch, columns);
  if constexpr (kFirst + kTogether < kRows)
    store_rows<kFirst + kTogether>(packer, steps, opaque(out + kTogether * pitch), pitch, columns);
}

template <int kRows, int kVectors>
HWY_INLINE void store_steps(const Int (&steps)[kRows][kVectors], const Packer& packer, const GemmArgs& g, int64_t top) {
  const int64_t pitch = g.c_pitch;
  auto* out = static_cast<uint8_t*>(g.c) + top * pitch;
  if (kRows == 1 || kVectors == 4 || pitch != kVectors * kLanes || g.columns != pitch)
    return store_rows(packer, steps, out, pitch, g.columns);
  // Rows that follow each other need one store for each four vectors.
  const auto at = [&](int i) DUNNOCK_INLINE_LAMBDA { return steps[smaller(i / kVectors, kRows - 1)][i % kVectors]; };
  DUNNOCK_UNROLL
  for (int i = 0; i < kRows * kVectors; i += 4) {
    store_first(kBytes, packer.pack(at(i), at(i + 1), at(i + 2), at(i + 3)), out + i * kLanes,
                (kRows * kVectors - i) * kLanes);
  }
}

// Each step is taken for the whole tile before the next, since one vector's steps wait for each other.
template <bool kIsPlain, int kRows, int kVectors>
HWY_INLINE void finish_bytes(Int (&sums)[kRows][kVectors], const GemmArgs& g, const PanelFinish& panel, int64_t top) {
  const IntegerFinish& f = panel.all;
  Vec reals[kRows][kVectors];
  const auto change = [&](auto step) DUNNOCK_INLINE_LAMBDA {
    for_each_sum(reals, [&](Vec& x, int row, int v) DUNNOCK_INLINE_LAMBDA { x = in_register(step(x, row, v)); });
  };
  to_reals(sums, panel, reals);
  if (!kIsPlain) change([limit = Limiter(f.rounding)](Vec x, int, int) DUNNOCK_INLINE_LAMBDA { return limit(x); });
  const bool adds = !kIsPlain && f.addends[0].data != nullptr;
  if (adds) {
    change([shift = splat(static_cast<float>(f.rounding.zero) - f.sum->terms[0].zero)](Vec x, int, int)
               DUNNOCK_INLINE_LAMBDA { return hn::Round(x) + shift; });
    change([factor = splat(f.sum->terms[0].factor)](Vec x, int, int) DUNNOCK_INLINE_LAMBDA { return x * factor; });
    const Centrer centre(f.sum->terms[1]);
    const Part last(g.columns - (kVectors - 1) * kLanes);
    const int64_t pitch = f.addends[0].pitch;
    const uint8_t* addend = static_cast<const uint8_t*>(f.addends[0].data) + top * pitch + f.column;
    change([&](Vec x, int row, int v) DUNNOCK_INLINE_LAMBDA {
      if (v == 0) addend = opaque(row == 0 ? addend : addend + pitch);
      return x + centre(v + 1 < kVectors ? load_widened(addend + v * kLanes, Whole())
                                         : load_widened(addend + v * kLanes, last));
    });
  }
  for_each_sum(sums, [&](Int& sum, int row, int v) DUNNOCK_INLINE_LAMBDA { sum = nearest(reals[row][v]); });
  store_steps(sums, panel.packer, g, top);
}

template <int kRows, int kVectors>
HWY_INLINE void finish_reals(const Int (&sums)[kRows][kVectors], const GemmArgs& g, const PanelFinish& panel,
                             int64_t top) {
  const IntegerFinish& f = panel.all;
  const Part last(g.columns - (kVectors - 1) * kLanes);
  Vec reals[kRows][kVectors];
  to_reals(sums, panel, reals);
  const auto combine = [&](const Block& block, auto operation) DUNNOCK_INLINE_LAMBDA {
    if (block.data == nullptr) return;
    DUNNOCK_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const float* from = static_cast<const float*>(block.data) + (top + row) * block.pitch;
      for_each_place<kVectors>(last, [&](int v, auto access) DUNNOCK_INLINE_LAMBDA {
        reals[row][v] =
            operation(reals[row][v], block.repeats ? splat(*from) : access.load(from + f.column + v * kLanes));
      });
    }
  };
  combine(f.factor, [](Vec a, Vec b) DUNNOCK_INLINE_LAMBDA { return a * b; });
  for (const Block& addend : f.addends) combine(addend, [](Vec a, Vec b) DUNNOCK_INLINE_LAMBDA { return a + b; });
  finish_tile(reals, {.low = f.low, .high = f.high}, nullptr, static_cast<float*>(g.c) + top * g.c_pitch, g.c_pitch,
              last);
}

// Any finish, for tiles in memory. That saves much code, and costs little after deep sums.
template <int kVectors, int kRows = (kRegisters < 32 ? 2
                                     : kVectors == 4 ? 3
                                                     : 4)>
HWY_NOINLINE void finish_from_memory(const Int (*tile)[kVectors], int64_t rows, const GemmArgs& g,
                                     const PanelFinish& panel, int64_t top) {
  const IntegerFinish& f = panel.all;
  for (; rows >= kRows; rows -= kRows, tile += kRows, top += kRows) {
    Int sums[kRows][kVectors];
    for_each_sum(sums, [&](Int& sum, int row, int v) DUNNOCK_INLINE_LAMBDA { sum = tile[row][v]; });
    for (int i = 0; i < f.correction_count; ++i) {
      for_each_sum(sums, [&, term = f.corrections[i]](Int& sum, int row, int v) DUNNOCK_INLINE_LAMBDA {
        sum = sum + hn::Set(kInts, term.rows[top + row]) * hn::LoadU(kInts, term.columns + f.column + v * kLanes);
      });
    }
    if (f.output == IntegerOutput::bytes) {
      finish_bytes<false>(sums, g, panel, top);
    } else if (f.output == IntegerOutput::reals) {
      finish_reals(sums, g, panel, top);
    } else {
      const Part last(g.columns - (kVectors - 1) * kLanes);
      DUNNOCK_UNROLL
      for (int row = 0; row < kRows; ++row) {
        int32_t* out = static_cast<int32_t*>(g.c) + (top + row) * g.c_pitch;
        for_each_place<kVectors>(last, [&](int v, auto access) DUNNOCK_INLINE_LAMBDA {
          store_narrowed(sums[row][v], out + v * kLanes, access);
        });
      }
    }
  }
  if constexpr (kRows > 1) {
    if (rows > 0) finish_from_memory<kVectors, kRows / 2>(tile, rows, g, panel, top);
  }
}

// The plain form has no corrections or addend, and rounds its sums to bytes in registers.
template <class IntegerDot, bool kIsLaneWise, bool kIsPlain>
struct IntegerProduct {
  using Dot = IntegerDot;
  static constexpr bool kLaneWise = kIsLaneWise;
  static constexpr bool kIsExact = true;

  template <int kRows, int kVectors>
  HWY_INLINE void start(IntSum (&sums)[kRows][kVectors], const GemmArgs& g, int64_t top) const {
    const IntegerFinish& f = panel.all;
    // Rows of one panel are too far apart for the hardware to see a pattern.
    if (!kIsPlain && f.output == IntegerOutput::bytes && f.addends[0].data != nullptr) {
      DUNNOCK_UNROLL
      for (int row = 0; row < kRows; ++row) {
        __builtin_prefetch(static_cast<const uint8_t*>(f.addends[0].data) + (top + row) * f.addends[0].pitch +
                           f.column);
        __builtin_prefetch(static_cast<uint8_t*>(g.c) + (top + row) * g.c_pitch, 1);
      }
    }
    for_each_sum(sums, [&](IntSum& sum, int, int v) DUNNOCK_INLINE_LAMBDA {
      sum = __builtin_bit_cast(IntSum, hn::LoadU(kInts, panel.bias + v * kLanes));
    });
    if (kLaneWise || panel.row_offsets == nullptr) return;
    for_each_sum(sums, [&](IntSum& sum, int row, int) DUNNOCK_INLINE_LAMBDA {
      sum = sum - __builtin_bit_cast(IntSum, hn::Set(kInts, panel.row_offsets[top + row]));
    });
  }

  template <int kRows, int kVectors>
  HWY_INLINE void finish(IntSum (&sums)[kRows][kVectors], const GemmArgs& g, int64_t top) const {
    Int tile[kRows][kVectors];
    for_each_sum(tile,
                 [&](Int& sum, int row, int v) DUNNOCK_INLINE_LAMBDA { sum = __builtin_bit_cast(Int, sums[row][v]); });
    if constexpr (kIsPlain) {
      finish_bytes<true>(tile, g, panel, top);
    } else {
      finish_from_memory<kVectors>(tile, kRows, g, panel, top);
    }
  }

  PanelFinish panel;
};

// For one row, setting a panel up takes as long as a hundred terms, so a run of them is set up once.
template <class Product, int kVectors = kPanelVectors>
void multiply_panels(const GemmArgs& first, const IntegerFinish& finish) {
  if constexpr (kVectors > 1) {
    if (first.columns < kVectors * kLanes) return multiply_panels<Product, kVectors - 1>(first, finish);
  }
  GemmArgs g = first;
  IntegerFinish f = finish;
  Product product = {PanelFinish(f)};
  Prefetch none = {reinterpret_cast<uintptr_t>(g.b), 0};
  for (int64_t panel = 0; panel <= finish.more_panels; ++panel) {
    multiply_tiles<Product, 1, kVectors>(g, product, 0, 1, none);
    g.b = static_cast<const char*>(g.b) + g.depth * g.columns * step_bytes<typename Product::Dot>();
    g.c = static_cast<char*>(g.c) + g.columns * (f.output == IntegerOutput::bytes ? 1 : 4);
    f.column += g.columns;
    product.panel.move_on(g.columns);
  }
}

template <class Product>
HWY_INLINE void multiply_with(const GemmArgs& g, const IntegerFinish& f) {
  if constexpr (!Product::kLaneWise) {
    if (f.more_panels > 0) return multiply_panels<Product>(g, f);
  }
  multiply(g, Product{PanelFinish(f)});
}

template <class Dot, bool kLaneWise>
void multiply_integers(const GemmArgs& g, const IntegerFinish& f) {
  const bool is_plain =
      f.output == IntegerOutput::bytes && f.addends[0].data == nullptr && !f.may_overflow && f.correction_count == 0;
  // With no dot instruction the sums take long, and the few such AVX-512 processors are not worth the code.
  if constexpr (kLanes < 16 || Dot::kSpeed >= 4) {
    if (is_plain) return multiply_with<IntegerProduct<Dot, kLaneWise, true>>(g, f);
  }
  multiply_with<IntegerProduct<Dot, kLaneWise, false>>(g, f);
}

#ifdef DUNNOCK_WIDENS_BYTES
template <int kVectors = kPanelVectors>
void finish_sums(const GemmArgs& g, const IntegerFinish& f) {
  if constexpr (kVectors > 1) {
    if (g.columns <= (kVectors - 1) * kLanes) return finish_sums<kVectors - 1>(g, f);
  }
  finish_from_memory<kVectors>(static_cast<const Int(*)[kVectors]>(g.a), g.rows, g, PanelFinish(f), 0);
}
#endif

}  // namespace

void add_integer_products(Simd& table) {
  table.integer_gemm = multiply_integers<ByteDot, false>;
#ifdef DUNNOCK_WIDENS_BYTES
  table.integer_depthwise = multiply_integers<ShortDot, true>;
  table.finish_sums = finish_sums<>;
#else
  table.integer_depthwise = multiply_integers<LaneByteDot, true>;
#endif
  table.integer_step = 4 * ByteDot::kWords;
  table.integer_size = sizeof(ByteDot::Element);
  table.integer_speed = ByteDot::kSpeed;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
