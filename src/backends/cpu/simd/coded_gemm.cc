// Products of rounded activations and blocks of codes, on the GEMM core. A step sums a block exactly, and scales that.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/instructions.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// Codes of kBits on the left, and activations from -127 to 127 on the right. `total` adds a block's sums to `start`.
template <int kBits, int kRows>
struct CodeDot : LaneByteDot {
  static HWY_INLINE Sum first(Sum start) { return start; }
  static HWY_INLINE Sum total(Sum sum, Sum /*start*/) { return sum; }
};

#if HWY_ARCH_X86
// With no dot instruction, two products of bytes must fit 16 bits. Those of a whole block of nibbles do.
template <int kBits, int kRows>
  requires(LaneByteDot::kSpeed == 1 && kBits < 8)
struct CodeDot<kBits, kRows> : WordDot<uint8_t, IntSum> {
  static HWY_INLINE Sum widened(auto pairs) { return Sum(DUNNOCK_X86(madd_epi16)(pairs, hn::Set(kShorts, 1).raw)); }
  static HWY_INLINE Sum first(Sum start) { return kBits == 4 ? Sum() : start; }
  static HWY_INLINE Sum add(Sum sum, Int codes, Int x) {
    const auto pairs = DUNNOCK_X86(maddubs_epi16)(codes.raw, x.raw);
    sum = kBits == 4 ? Sum(DUNNOCK_X86(add_epi16)(decltype(pairs)(sum), pairs)) : sum + widened(pairs);
    asm volatile("" : "+v"(sum));  // In any other order, the sums would spill.
    return sum;
  }
  static HWY_INLINE Sum total(Sum sum, Sum start) {
    return kBits == 4 ? start + widened(decltype(Int().raw)(sum)) : sum;
  }
};

#if HWY_TARGET != HWY_AVX3
// So do those of whole bytes, once their signs have moved to the activations. One row does not repay that.
template <int kBits, int kRows>
  requires(LaneByteDot::kSpeed == 1 && kBits == 8 && kRows > 1)
struct CodeDot<kBits, kRows> : CodeDot<7, kRows> {
  struct Split {
    Int size;
    Int sign;
  };

  static HWY_INLINE Split left(Int codes) {
    const Int values = codes ^ hn::BitCast(kInts, hn::Set(kBytes, kByteZero));
    return {Int{DUNNOCK_X86(abs_epi8)(values.raw)}, values};
  }
  static HWY_INLINE IntSum first(IntSum /*start*/) { return IntSum(); }
  static HWY_INLINE IntSum add(IntSum sum, Split codes, Int x) {
    return CodeDot<7, kRows>::add(sum, codes.size, Int{DUNNOCK_X86(sign_epi8)(x.raw, codes.sign.raw)});
  }
};
#endif
#endif

template <PanelKind kKind>
struct BlockDot : WordDot<uint8_t, Vec> {
  static constexpr PanelTraits kTraits = kPanelTraits[static_cast<int>(kKind)];
  static constexpr int kStepBytes = kTraits.step_bytes;
  static constexpr int kWordsPerScale = kBlockTerms / 4 / kTraits.scales;
  // Each sum takes a second register while its block is summed.
  static constexpr int kTallest = LaneByteDot::kParts > 1 ? 4 : kRegisters == 16 ? 2 : 6;
  static constexpr int kSpareRegisters = kRegisters - (kTallest + 1) * kCodedPanelVectors;

  template <int kRows, int kVectors>
  static HWY_INLINE void add_step(Vec (&sums)[kRows][kVectors], const uint8_t* const (&a)[kRows], int64_t k,
                                  const int32_t* b) {
    using Bytes = CodeDot<kTraits.used_bits, kRows>;
    constexpr int64_t kWidth = kVectors * kLanes;
    fetch_weights<kRows, kWidth * kStepBytes>(b);
    const auto* halves = reinterpret_cast<const uint16_t*>(b);
    const int32_t* codes = b + kWidth * (kTraits.scales + (kTraits.has_minimum ? 1 : 0)) / 2;
    const auto block = [&](int row) DUNNOCK_INLINE_LAMBDA { return reinterpret_cast<const RoundedBlock*>(a[row] + k); };
    DUNNOCK_UNROLL
    for (int part = 0; part < kTraits.scales; ++part) {
      IntSum dots[kRows][kVectors];
      const auto start = [&](int row) DUNNOCK_INLINE_LAMBDA {
        return __builtin_bit_cast(IntSum,
                                  kTraits.zero != 0 ? broadcast_word(&block(row)->starts[part]) : hn::Zero(kInts));
      };
      for_each_sum(dots, [&](IntSum& dot, int row, int) DUNNOCK_INLINE_LAMBDA { dot = Bytes::first(start(row)); });
      DUNNOCK_UNROLL
      for (int word = part * kWordsPerScale; word < (part + 1) * kWordsPerScale; ++word) {
        decltype(Bytes::left(Int())) weights[kVectors];
        DUNNOCK_UNROLL
        for (int v = 0; v < kVectors; ++v) weights[v] = Bytes::left(word_of(codes + v * kLanes, word, kWidth));
        DUNNOCK_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const auto x = Bytes::right(broadcast_word(block(row)->codes + 4 * word));
          DUNNOCK_UNROLL
          for (int v = 0; v < kVectors; ++v) dots[row][v] = Bytes::add(dots[row][v], weights[v], x);
        }
      }
      for_each_sum(sums, [&](Vec& sum, int row, int v) DUNNOCK_INLINE_LAMBDA {
        const Vec scale = load_fp16(halves + part * kWidth + v * kLanes) * splat(block(row)->scale);
        const Int dot = __builtin_bit_cast(Int, Bytes::total(dots[row][v], start(row)));
        sum = in_register(hn::MulAdd(hn::ConvertTo(kFloats, dot), scale, sum));
      });
    }
    if constexpr (kTraits.has_minimum) {
      for_each_sum(sums, [&](Vec& sum, int row, int v) DUNNOCK_INLINE_LAMBDA {
        sum = hn::NegMulAdd(load_fp16(halves + kWidth + v * kLanes), splat(block(row)->total), sum);
      });
    }
  }

  static HWY_INLINE Int word_of(const int32_t* codes, int word, int64_t width) {
    if constexpr (kTraits.bits == 8) return hn::LoadU(kInts, codes + word * width);
    const Int pairs = hn::LoadU(kInts, codes + word / 2 * width);
    return (word % 2 == 0 ? pairs : hn::ShiftRight<4>(pairs)) & hn::Set(kInts, 0x0f0f0f0f);
  }
};

template <PanelKind... kKinds>
void add_kinds(Simd& table) {
  ((table.stored_gemm[static_cast<int>(kKinds)] =
        FloatProduct<BlockDot<kKinds>>::template run_at_width<kCodedPanelVectors>),
   ...);
}

}  // namespace

void add_coded_products(Simd& table) {
  using enum PanelKind;
  add_kinds<nibbles, nibbles_with_minimum, bytes, bytes_with_minimum, bytes_with_two_scales>(table);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
