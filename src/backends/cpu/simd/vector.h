// The vector type of the instruction set being compiled, and the few operations that Highway 1.0.3 lacks.
#pragma once

#include <hwy/highway.h>

#include "backends/cpu/simd.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define DUNNOCK_UNROLL _Pragma("GCC unroll 32")
#define DUNNOCK_INLINE_LAMBDA __attribute__((always_inline))

namespace dunnock::cpu::DUNNOCK_ISA {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<int16_t> kShorts;
constexpr hn::ScalableTag<uint8_t> kBytes;
using Vec = hn::Vec<hn::ScalableTag<float>>;
using Int = hn::Vec<hn::ScalableTag<int32_t>>;
using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;
using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;
constexpr int64_t kLanes = HWY_LANES(float);
constexpr int kRegisters = HWY_ARCH_ARM_A64 || kLanes == 16 ? 32 : 16;
constexpr float kInfinity = __builtin_inff();

HWY_INLINE constexpr int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

// Hides a value from the optimiser. Left alone, it turns one pointer that steps through a tile into a table of offsets
// that does not fit the registers.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Keeps a loaded vector in a register. Left alone, the compiler loads it again for each multiply-add that uses it.
HWY_INLINE Vec in_register(Vec value) {
#if HWY_ARCH_X86
  asm("" : "+v"(value.raw));
#endif
  return value;
}

HWY_INLINE Vec splat(float value) {
  return hn::Set(kFloats, value);
}

// The four bytes at `from`, in a vector register.
HWY_INLINE float word_at(const void* from) {
  float word = 0;
  __builtin_memcpy(&word, from, sizeof(word));
  return word;
}

HWY_INLINE Int broadcast_word(const void* from) {
  return hn::BitCast(kInts, splat(word_at(from)));
}

// Stores the first `count` lanes, which may be more than there are. AVX2's masked store is microcoded on AMD cores, so
// all but AVX-512 store halves, quarters and so on.
template <class D>
HWY_INLINE void store_first(D tag, hn::Vec<D> value, hn::TFromD<D>* to, int64_t count) {
  constexpr int64_t kAll = hn::MaxLanes(D());
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(tag, smaller(count, kAll)), tag, to);
#else
  if (count >= kAll) return hn::StoreU(value, tag, to);
  if constexpr (kAll > 1) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, value);
    if (count >= kAll / 2) {
      hn::StoreU(rest, half, to);
      if (count == kAll / 2) return;
      rest = hn::UpperHalf(half, value);
      to += kAll / 2;
      count -= kAll / 2;
    }
    store_first(half, rest, to, count);
  }
#endif
}

template <class Sum, int kRows, int kVectors, class Change>
HWY_INLINE void for_each_sum(Sum (&sums)[kRows][kVectors], Change change) {
  DUNNOCK_UNROLL
  for (int row = 0; row < kRows; ++row) {
    DUNNOCK_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) change(sums[row][vector], row, vector);
  }
}

// Access to a whole vector.
struct Whole {
  static constexpr bool kIsWhole = true;
  HWY_INLINE int64_t count() const { return kLanes; }
  HWY_INLINE Vec load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE Vec load_or(Vec /*fill*/, const float* from) const { return load(from); }
  HWY_INLINE void store(Vec value, float* to) const { hn::StoreU(value, kFloats, to); }
  HWY_INLINE Vec keep(Vec value, Vec /*fill*/) const { return value; }
};

#if HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3
// Fewer than four, with zeros after them. It is rare, and too long to inline.
static HWY_NOINLINE HWY_MAYBE_UNUSED Vec load_few(const float* from, int64_t count) {
  Vec value = hn::InsertLane(hn::Zero(kFloats), 0, from[0]);
  if (count > 1) value = hn::InsertLane(value, 1, from[1]);
  return count > 2 ? hn::InsertLane(value, 2, from[2]) : value;
}
#endif

// Access to the first `count` lanes, which touches no memory past them. Loads give 0 in the other lanes.
class Part {
 public:
  static constexpr bool kIsWhole = false;
  HWY_INLINE explicit Part(int64_t count) : count_(count), mask_(hn::FirstN(kFloats, count)) {}

  HWY_INLINE int64_t count() const { return count_; }

  HWY_INLINE Vec keep(Vec value, Vec fill) const { return hn::IfThenElse(mask_, value, fill); }
  HWY_INLINE Vec load_or(Vec fill, const float* from) const { return keep(load(from), fill); }

#if HWY_TARGET == HWY_AVX3
  HWY_INLINE Vec load(const float* from) const { return Vec{_mm512_maskz_loadu_ps(mask_.raw, from)}; }
  HWY_INLINE void store(Vec value, float* to) const { _mm512_mask_storeu_ps(to, mask_.raw, value.raw); }
#else
  HWY_INLINE Vec load(const float* from) const {
#if HWY_TARGET == HWY_AVX2
    return Vec{_mm256_maskload_ps(from, _mm256_castps_si256(mask_.raw))};
#else
    return count_ == kLanes ? Whole().load(from) : load_few(from, count_);
#endif
  }

  HWY_INLINE void store(Vec value, float* to) const { store_first(kFloats, value, to, count_); }
#endif

 private:
  int64_t count_;
  hn::Mask<hn::ScalableTag<float>> mask_;
};

// Calls visit(column, access) for each vector of a row, with a Part for the last if the row ends inside it.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t columns, Visit visit) {
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) visit(column, Whole());
  if (column < columns) visit(column, Part(columns - column));
}

// The same for a long visit, which is then compiled once on AVX-512 and SSSE3. It is not for streaming through memory,
// which takes up to twice as long with masks.
template <class Visit>
HWY_INLINE void for_each_part(int64_t columns, Visit visit) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_SSSE3) {
    for (int64_t column = 0; column < columns; column += kLanes) visit(column, Part(smaller(columns - column, kLanes)));
  } else {
    for_each_vector(columns, visit);
  }
}

// These two pass on a NaN in x. On x86 that is the second operand; on Arm, Highway picks the forms that drop NaN.
#if HWY_ARCH_ARM_A64
HWY_INLINE Vec at_least(Vec bound, Vec x) {
  return Vec(vmaxq_f32(bound.raw, x.raw));
}
HWY_INLINE Vec at_most(Vec bound, Vec x) {
  return Vec(vminq_f32(bound.raw, x.raw));
}
#else
HWY_INLINE Vec at_least(Vec bound, Vec x) {
  return hn::Max(bound, x);
}
HWY_INLINE Vec at_most(Vec bound, Vec x) {
  return hn::Min(bound, x);
}
#endif

// `value`, or NaN where x is, which on Arm it is already. Without mask registers, setting all bits is quicker than a
// blend.
HWY_INLINE Vec unless_nan(Vec x, Vec value) {
  if constexpr (HWY_ARCH_ARM_A64) return value;
  if constexpr (HWY_TARGET == HWY_AVX3) return hn::IfThenElse(x == x, value, x);
  return hn::Or(value, hn::VecFromMask(kFloats, hn::IsNaN(x)));
}

// These two pass on a NaN in either operand.
HWY_INLINE Vec larger_of(Vec a, Vec b) {
  return unless_nan(b, at_least(b, a));
}
HWY_INLINE Vec smaller_of(Vec a, Vec b) {
  return unless_nan(b, at_most(b, a));
}

HWY_INLINE Vec clamped(Vec x, float low, float high) {
  return at_most(splat(high), at_least(splat(low), x));
}

// `value` where `low` < x < `high`, and 0 elsewhere.
HWY_INLINE Vec inside(Vec value, Vec x, float low, float high) {
  return hn::IfThenZeroElse(hn::Or(x <= splat(low), splat(high) <= x), value);
}

// The table's entries.
void gemm(const GemmArgs& args);
void row_gemm(const GemmArgs& args);
void dots(const GemmArgs& args, int64_t run);
void window(const WindowArgs& args);
void winograd_input(const WinogradInputArgs& args);
bool winograd_output(const WinogradOutputArgs& args);
void winograd_gradient(const WinogradInputArgs& args);
void winograd_filters(const WinogradFilterArgs& args);
MapFunction map_function(MapOp op);
void fold_columns(FoldOp op, const Rows& matrix, float divisor);
void fold_rows(FoldOp op, const Rows& matrix, float divisor);
void softmax(const Rows& matrix, const SoftmaxOptions& options);
void normalize(const Rows& matrix, const NormOptions& options);
void softmax_gradient(const Rows& matrix, float scale);
void normalize_gradient(const Rows& matrix, const float* x, const NormOptions& options);
void copy(const Rows& matrix);
void transpose(const Rows& matrix);
void transpose_groups(const Rows& matrix, int shift, int64_t member_pitch);
void blend(const BlendArgs& args);
void pick_lanes(const Rows& matrix, int64_t in_columns, const LanePick* picks, int64_t count, float fill);
double spin_multiply_adds(int64_t rounds);
// These put the entries of one file into a table. Cold code lies apart, so filling a table pages in no loop.
[[gnu::cold]] void add_paired_products(Simd& table);
[[gnu::cold]] void add_scans(Simd& table);
[[gnu::cold]] void add_row_winograd(Simd& table);
[[gnu::cold]] void add_integer_products(Simd& table);
[[gnu::cold]] void add_short_integers(Simd& table);
[[gnu::cold]] void add_quantization(Simd& table);
[[gnu::cold]] void add_lookup(Simd& table);
[[gnu::cold]] void add_byte_functions(Simd& table);
[[gnu::cold]] void add_narrow_weights(Simd& table);
[[gnu::cold]] void add_block_codes(Simd& table);
[[gnu::cold]] void add_recurrent_cells(Simd& table);
void add_training(Simd& table);
[[gnu::cold]] void add_window_gradients(Simd& table);
[[gnu::cold]] void add_coded_products(Simd& table);
[[gnu::cold]] void add_decoding(Simd& table);

constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2;

}  // namespace dunnock::cpu::DUNNOCK_ISA
