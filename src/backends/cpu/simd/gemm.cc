// The one matrix-product core: a tile of sums stays in registers while rows of a are broadcast against a panel of b.
#include "backends/cpu/simd/finish.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// A tile needs a register for each sum and each vector of b, and one for a. Past 8 rows, their pointers would spill.
constexpr int tile_rows(int vectors) {
  return static_cast<int>(smaller((kRegisters - vectors - (HWY_NATIVE_FMA ? 1 : 2)) / vectors, 8));
}

struct Prefetch {
  uintptr_t address;
  int64_t step;  // For each step of the depth.
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const GemmArgs& g, int64_t first_row, int64_t tiles, Prefetch& prefetch) {
  const Part last(g.columns - (kVectors - 1) * kLanes);
  for (int64_t row = first_row; row < first_row + tiles * kRows; row += kRows) {
    const float* a[kRows];
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      a[i] = opaque(g.a_rows != nullptr ? g.a + g.a_rows[row + i]
                    : i == 0            ? g.a + row * g.a_pitch
                                        : a[i - 1] + g.a_pitch);
    }
    Vec sums[kRows][kVectors];
    for_each_sum(sums, [&](Vec& sum, int, int vector)
                           DUNNOCK_INLINE_LAMBDA { sum = Whole().load(g.finish.bias + vector * kLanes); });

    const float* b = g.b;
    const int32_t* offset = g.a_offsets;
    const int32_t* const end = offset + g.depth;
    uintptr_t ahead = prefetch.address;
    const int64_t step = prefetch.step;
    do {
      Vec weights[kVectors];
      DUNNOCK_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) weights[vector] = Whole().load(b + vector * kLanes);
      const int64_t k = *offset;
      for_each_sum(sums, [&](Vec& sum, int i, int vector)
                             DUNNOCK_INLINE_LAMBDA { sum = hn::MulAdd(splat(a[i][k]), weights[vector], sum); });
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      ahead += step;
      b += kVectors * kLanes;
    } while (++offset != end);
    prefetch.address = ahead;

    const float* addend = g.finish.addend != nullptr ? g.finish.addend + row * g.finish.addend_pitch : nullptr;
    finish_tile(sums, g.finish, addend, g.c + row * g.c_pitch, g.c_pitch, last);
  }
}

template <int kVectors, int kRows = tile_rows(kVectors)>
HWY_INLINE void multiply_tiles_of(int64_t rows, const GemmArgs& g, int64_t first_row, int64_t tiles,
                                  Prefetch& prefetch) {
  if (rows == kRows) return multiply_tiles<kRows, kVectors>(g, first_row, tiles, prefetch);
  if constexpr (kRows > 1) multiply_tiles_of<kVectors, kRows - 1>(rows, g, first_row, tiles, prefetch);
}

template <int kVectors>
void multiply(const GemmArgs& g) {
  if constexpr (kVectors > 1) {
    if (g.columns <= (kVectors - 1) * kLanes) return multiply<kVectors - 1>(g);
  }
  // Tiles of nearly equal height, since a last tile of one or two rows could not keep the pipes full.
  const int64_t tiles = (g.rows + tile_rows(kVectors) - 1) / tile_rows(kVectors);
  const int64_t height = g.rows / tiles;
  const int64_t taller = g.rows % tiles;
  const int64_t steps = tiles * g.depth;
  Prefetch prefetch = {reinterpret_cast<uintptr_t>(g.prefetch), smaller((g.prefetch_bytes + steps - 1) / steps, 64)};
  if (taller > 0) multiply_tiles_of<kVectors>(height + 1, g, 0, taller, prefetch);
  multiply_tiles_of<kVectors>(height, g, taller * (height + 1), tiles - taller, prefetch);
}

}  // namespace

void gemm(const GemmArgs& args) {
  static constexpr float kNoBias[kPanelVectors * kLanes] = {};
  if (args.finish.bias != nullptr) return multiply<kPanelVectors>(args);
  GemmArgs unbiased = args;
  unbiased.finish.bias = kNoBias;
  multiply<kPanelVectors>(unbiased);
}

double spin_multiply_adds(int64_t rounds) {
  constexpr int kChains = kRegisters - 4;
  static volatile float seed = 0.5f;
  Vec sums[kChains][1];
  for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = splat(seed); });
  const Vec factor = splat(seed);
  for (int64_t round = 0; round < rounds; ++round) {
    for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = hn::MulAdd(sum, factor, factor); });
  }
  for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { seed = hn::GetLane(sum) / 2; });
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
