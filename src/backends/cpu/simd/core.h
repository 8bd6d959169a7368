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

// With a row or two, the weights pass through once, and memory sets the pace. It gives a quarter more to several
// streams than to one, so the next block is fetched from several places at once.
template <int kRows, int64_t kBytes>
HWY_INLINE void fetch_weights(const void* b) {
  constexpr uintptr_t kBlock = 64 << 10;
  constexpr int64_t kStreams = 4;
  const auto here = reinterpret_cast<uintptr_t>(b);
  const uintptr_t ahead = here - here % kBlock + kBlock + here % kBlock / kStreams;
  constexpr int64_t kLines = kRows <= 2 ? (kBytes + 64 * kStreams - 1) / (64 * kStreams) * kStreams : 0;
  DUNNOCK_UNROLL
  for (int64_t i = 0; i < kLines; ++i) {
    const uintptr_t line = ahead + i % kStreams * kBlock / kStreams + i / kStreams * 64;
    __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);  // NOLINT
  }
}

// Where a multiplication can take one lane of a vector, no word of a is broadcast.
template <class Product>
concept TakesLanes = !Product::kLaneWise && requires { Product::Dot::kTakesLanes; };

// True if each four steps read four neighbouring words.
template <class Element>
HWY_INLINE bool comes_in_fours(const int32_t* offsets, int64_t depth) {
  constexpr hn::FixedTag<int32_t, 4> kFour;
  const auto apart = hn::Iota(kFour, 0) * hn::Set(kFour, 4 / sizeof(Element));
  auto differences = hn::Zero(kFour);
  for (int64_t k = 0; k + 4 <= depth; k += 4)
    differences = differences | ((hn::LoadU(kFour, offsets + k) - apart) ^ hn::Set(kFour, offsets[k]));
  return hn::AllTrue(kFour, differences == hn::Zero(kFour));
}

// The steps from kLane on, of four whose words of a are loaded. Two vectors of b at a time leave room for those.
template <class Dot, int kLane = 0, int kRows, int kVectors, class Sum>
HWY_INLINE void add_four_steps(Sum (&sums)[kRows][kVectors], const Int (&words)[kRows], const int32_t* b) {
  DUNNOCK_UNROLL
  for (int first = 0; first < kVectors; first += 2) {
    const Int weights[] = {hn::LoadU(kInts, b + first * kLanes),
                           hn::LoadU(kInts, b + smaller(first + 1, kVectors - 1) * kLanes)};
    for_each_sum(sums, [&](Sum& sum, int row, int vector) DUNNOCK_INLINE_LAMBDA {
      if (vector / 2 == first / 2) sum = Dot::template add_lane<kLane>(sum, words[row].raw, weights[vector % 2]);
    });
  }
  if constexpr (kLane < 3) add_four_steps<Dot, kLane + 1>(sums, words, b + kVectors * kLanes);
}

template <class Product, int kRows, int kVectors, class Sum, class Element>
HWY_INLINE void add_step(Sum (&sums)[kRows][kVectors], const Element* const (&a)[kRows], int64_t k, const int32_t* b) {
  using Dot = Product::Dot;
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
        if constexpr (TakesLanes<Product>) {
          sums[i][vector] = Dot::template add_lane<0>(sums[i][vector], word_at(words), weights[vector]);
        } else {
          sums[i][vector] = Dot::add(sums[i][vector], left, weights[vector]);
        }
      }
    }
  }
}

// A sum or two would wait for each other's steps. Integers add up in any order, so this takes all but the last steps in
// several chains.
template <class Product, int kRows, int kVectors, class Sum, class Element>
HWY_INLINE void add_in_chains(Sum (&sums)[kRows][kVectors], const Element* const (&a)[kRows], const int32_t*& offset,
                              const int32_t* end, const int32_t*& b, bool fetches) {
  constexpr int kChains = 4;
  Sum parts[kChains][kRows][kVectors];
  DUNNOCK_UNROLL
  for (auto& part : parts)
    for_each_sum(part,
                 [](Sum& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = __builtin_bit_cast(Sum, hn::Zero(kInts)); });
  for (; offset + kChains < end; offset += kChains) {
    if (fetches) fetch_weights<kRows, kChains * kVectors * kLanes * 4>(b);
    DUNNOCK_UNROLL
    for (int i = 0; i < kChains; ++i, b += kVectors * kLanes) add_step<Product>(parts[i], a, offset[i], b);
  }
  for_each_sum(sums, [&](Sum& sum, int row, int v) DUNNOCK_INLINE_LAMBDA {
    sum = sum + parts[0][row][v] + parts[1][row][v] + parts[2][row][v] + parts[3][row][v];
  });
}

template <class Product, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const GemmArgs& g, const Product& product, int64_t first_row, int64_t tiles,
                                 Prefetch& prefetch) {
  using Dot = Product::Dot;
  using Element = Dot::Element;
  const auto* matrix = static_cast<const Element*>(g.a);
  constexpr bool kHasFours = TakesLanes<Product> && kRows >= 4 && kRows * (kVectors + 1) + 2 <= kRegisters;
  const bool in_fours = kHasFours && comes_in_fours<Element>(g.a_offsets, g.depth);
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
    if constexpr (kRows == 1 && kVectors <= 2 && requires { Product::kIsExact; } && Dot::kWords == 1)
      add_in_chains<Product>(sums, a, offset, end, b, prefetch.step != 0);
    uintptr_t ahead = prefetch.address;
    const int64_t step = prefetch.step;
    if constexpr (kHasFours) {
      for (const int32_t* last = offset + (in_fours ? g.depth & -4 : 0); offset != last;
           offset += 4, b += 4 * kVectors * kLanes) {
        Int words[kRows];
        DUNNOCK_UNROLL
        for (int i = 0; i < kRows; ++i)
          words[i] = hn::BitCast(kInts, hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(a[i] + *offset)));
        add_four_steps<Dot>(sums, words, b);
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT
        ahead += smaller(4 * step, 64);
      }
    }
    for (bool has_more = !kHasFours || offset != end; has_more; has_more = ++offset != end) {
      add_step<Product>(sums, a, *offset, b);
      if constexpr (!Product::kLaneWise) __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT
      ahead += step;
      b += kVectors * kLanes * step_bytes<Dot>() / 4;
    }
    if constexpr (!Product::kLaneWise) prefetch.address = ahead;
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
    store(sums, g, row, Part(g.columns - (kVectors - 1) * kLanes));
  }

  template <int kRows, int kVectors, class Access>
  static HWY_INLINE void store(Vec (&sums)[kRows][kVectors], const GemmArgs& g, int64_t row, const Access& last) {
    const float* addend = g.finish.addend != nullptr ? g.finish.addend + row * g.finish.addend_pitch : nullptr;
    finish_tile(sums, g.finish, addend, static_cast<float*>(g.c) + row * g.c_pitch, g.c_pitch, last);
  }

  const float* bias;
};

}  // namespace dunnock::cpu::DUNNOCK_ISA
