// The one matrix-product core: a tile of sums stays in registers while rows of a are broadcast against a panel of b.
//
// It works in 32-bit words, which hold one float, two 16-bit floats or four bytes. A Product gives the rest:
//   Dot          how the words of a and b add to a sum; see instructions.h
//   kLaneWise    true if each lane reads its own word of a, as in a depthwise convolution
//   start        the first values of a tile's sums
//   finish       what becomes of them
#pragma once

#include "backends/cpu/simd/finish.h"

namespace dunnock::cpu::DUNNOCK_ISA {

// A tile needs a register for each sum, and some for b and a. Past 8 rows, their pointers would spill.
template <class Dot>
constexpr int tile_rows(int vectors) {
  return static_cast<int>(smaller((kRegisters - vectors * Dot::kParts - Dot::kSpareRegisters) / vectors, 8));
}

// Of b, for each column.
template <class Dot>
constexpr int step_bytes() {
  if constexpr (requires { Dot::kStepBytes; }) {
    return Dot::kStepBytes;
  } else {
    return 4 * Dot::kWords;
  }
}

struct Prefetch {
  uintptr_t address;
  int64_t step;  // For each step of the depth.
};

template <class Product, int kRows, int kVectors, class Sum, class Element>
HWY_INLINE void add_step(Sum (&sums)[kRows][kVectors], const Element* const (&a)[kRows], int64_t k, const int32_t* b) {
  using Dot = typename Product::Dot;
  if constexpr (requires { Dot::add_step(sums, a, k, b); }) {
    Dot::add_step(sums, a, k, b);
  } else {
    decltype(Dot::right(Int())) weights[kVectors];
    DUNNOCK_UNROLL
    for (int vector = 0; vector < kVectors; ++vector)
      weights[vector] = Dot::right(hn::LoadU(kInts, b + vector * kLanes));
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const auto* words = reinterpret_cast<const int32_t*>(a[i] + k);
      const auto shared = Dot::left(Product::kLaneWise ? hn::Zero(kInts) : broadcast_word(a[i] + k));
      DUNNOCK_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const auto left = Product::kLaneWise ? Dot::left(hn::LoadU(kInts, words + vector * kLanes)) : shared;
        sums[i][vector] = Dot::add(sums[i][vector], left, weights[vector]);
      }
    }
  }
}

template <class Product, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const GemmArgs& g, const Product& product, int64_t first_row, int64_t tiles,
                                 Prefetch& prefetch) {
  using Dot = typename Product::Dot;
  using Element = typename Dot::Element;
  const auto* matrix = static_cast<const Element*>(g.a);
  for (int64_t row = first_row; row < first_row + tiles * kRows; row += kRows) {
    const Element* a[kRows];
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      a[i] = opaque(g.a_rows != nullptr ? matrix + g.a_rows[row + i]
                    : i == 0            ? matrix + row * g.a_pitch
                                        : a[i - 1] + g.a_pitch);
    }
    typename Dot::Sum sums[kRows][kVectors];
    product.start(sums, g, row);
    if constexpr (Dot::kWords > 1) Dot::swap_layout(sums);
    const auto* b = static_cast<const int32_t*>(g.b);
    const int32_t* offset = g.a_offsets;
    const int32_t* const end = offset + g.depth;
    uintptr_t ahead = prefetch.address;
    const int64_t step = prefetch.step;
    do {
      add_step<Product>(sums, a, *offset, b);
      if constexpr (!Product::kLaneWise) __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT
      ahead += step;
      b += kVectors * kLanes * step_bytes<Dot>() / 4;
    } while (++offset != end);
    prefetch.address = ahead;
    if constexpr (Dot::kWords > 1) Dot::swap_layout(sums);
    product.finish(sums, g, row);
  }
}

template <class Product, int kVectors, int kRows = tile_rows<typename Product::Dot>(kVectors)>
HWY_INLINE void multiply_tiles_of(int64_t rows, const GemmArgs& g, const Product& product, int64_t first_row,
                                  int64_t tiles, Prefetch& prefetch) {
  if (rows == kRows) return multiply_tiles<Product, kRows, kVectors>(g, product, first_row, tiles, prefetch);
  if constexpr (kRows > 1)
    multiply_tiles_of<Product, kVectors, kRows - 1>(rows, g, product, first_row, tiles, prefetch);
}

template <class Product, int kVectors>
HWY_INLINE void multiply_at_width(const GemmArgs& g, const Product& product) {
  // Tiles of nearly equal height, since a last tile of one or two rows could not keep the pipes full.
  constexpr int kTallest = tile_rows<typename Product::Dot>(kVectors);
  const int64_t tiles = (g.rows + kTallest - 1) / kTallest;
  const int64_t height = tiles == 1 ? g.rows : g.rows / tiles;
  const int64_t taller = g.rows - height * tiles;
  const int64_t steps = tiles * g.depth;
  const int64_t step = g.prefetch_bytes == 0            ? 0
                       : g.prefetch_bytes >= 64 * steps ? 64
                                                        : (g.prefetch_bytes + steps - 1) / steps;
  Prefetch prefetch = {reinterpret_cast<uintptr_t>(g.prefetch), step};
  if (taller > 0) multiply_tiles_of<Product, kVectors>(height + 1, g, product, 0, taller, prefetch);
  multiply_tiles_of<Product, kVectors>(height, g, product, taller * (height + 1), tiles - taller, prefetch);
}

template <class Product, int kVectors = kPanelVectors>
void multiply(const GemmArgs& g, const Product& product) {
  if constexpr (kVectors > 1) {
    if (g.columns <= (kVectors - 1) * kLanes) return multiply<Product, kVectors - 1>(g, product);
  }
  multiply_at_width<Product, kVectors>(g, product);
}

// With a row or two, the weights pass through once, faster than the hardware would fetch them.
template <int kRows, int64_t kBytes>
HWY_INLINE void fetch_weights(const int32_t* b) {
  constexpr int64_t kAhead = 4096;
  DUNNOCK_UNROLL
  for (int64_t line = 0; line < (kRows <= 2 ? kBytes : 0); line += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(b) + kAhead + line, 0, 3);
}

// A product whose results are floats, with the Finish of its arguments.
template <class FloatDot>
struct FloatProduct {
  using Dot = FloatDot;
  static constexpr bool kLaneWise = false;

  static void run(const GemmArgs& g) { multiply(g, of(g)); }
  template <int kVectors>
  static void run_at_width(const GemmArgs& g) {
    multiply_at_width<FloatProduct, kVectors>(g, of(g));
  }

  static HWY_INLINE FloatProduct of(const GemmArgs& g) {
    static constexpr float kNoBias[kPanelVectors * kLanes] = {};
    return {g.finish.bias != nullptr ? g.finish.bias : kNoBias};
  }

  template <int kRows, int kVectors>
  HWY_INLINE void start(Vec (&sums)[kRows][kVectors], const GemmArgs& /*g*/, int64_t /*row*/) const {
    for_each_sum(sums, [&](Vec& sum, int, int vector) DUNNOCK_INLINE_LAMBDA {
      sum = Dot::kSumsAreFloats ? Whole().load(bias + vector * kLanes) : splat(0);
    });
  }

  template <int kRows, int kVectors>
  HWY_INLINE void finish(Vec (&sums)[kRows][kVectors], const GemmArgs& g, int64_t row) const {
    if constexpr (!Dot::kSumsAreFloats) {
      for_each_sum(sums, [&](Vec& sum, int, int vector) DUNNOCK_INLINE_LAMBDA {
        sum = Dot::to_floats(sum) + Whole().load(bias + vector * kLanes);
      });
    }
    const float* addend = g.finish.addend != nullptr ? g.finish.addend + row * g.finish.addend_pitch : nullptr;
    finish_tile(sums, g.finish, addend, static_cast<float*>(g.c) + row * g.c_pitch, g.c_pitch,
                Part(g.columns - (kVectors - 1) * kLanes));
  }

  const float* bias;
};

}  // namespace dunnock::cpu::DUNNOCK_ISA
