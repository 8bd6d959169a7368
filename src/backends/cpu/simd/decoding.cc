// The inner loops of language models, apart from the products with codes.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/instructions.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// The weights become fp32 as they are loaded, so the sums are as exact as any.
template <PanelKind kKind>
struct WideningDot : WordDot<float, Vec> {
  static constexpr int kStepBytes = kPanelTraits[static_cast<int>(kKind)].step_bytes;
  static constexpr int kSpareRegisters = FloatDot::kSpareRegisters;

  static HWY_INLINE Vec load(const void* from) {
    if constexpr (kKind == PanelKind::f32) return Whole().load(static_cast<const float*>(from));
    if constexpr (kKind == PanelKind::f16) return load_fp16(from);
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, decltype(kInts)>(), static_cast<const uint16_t*>(from));
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kInts, bits)));
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add_step(Vec (&sums)[kRows][kVectors], const float* const (&a)[kRows], int64_t k,
                                  const int32_t* b) {
    constexpr int64_t kBytes = kVectors * kLanes * kStepBytes;
    if constexpr (kKind == PanelKind::bf16) {
      fetch_weights<kRows, kBytes>(b);
    } else if constexpr (kRows <= 4) {
      // This may be a cache, whose stretches are short. The heads that share it are a few rows.
      DUNNOCK_UNROLL
      for (int64_t line = 0; line < kBytes; line += 64) __builtin_prefetch(b + (4096 + line) / 4, 0, 3);
    }
    Vec weights[kVectors];
    DUNNOCK_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = in_register(load(b + v * kLanes * kStepBytes / 4));
    for_each_sum(sums, [&](Vec& sum, int row, int v)
                           DUNNOCK_INLINE_LAMBDA { sum = hn::MulAdd(splat(a[row][k]), weights[v], sum); });
  }
};

void round_blocks(const float* x, int64_t count, PanelKind kind, RoundedBlock* blocks) {
  constexpr int kVectors = kBlockTerms / kLanes;
  constexpr hn::Rebind<int8_t, decltype(kInts)> kCodes;
  const PanelTraits traits = kPanelTraits[static_cast<int>(kind)];
  for (RoundedBlock* block = blocks; block != blocks + count; ++block, x += kBlockTerms) {
    Vec top = splat(0);
    DUNNOCK_UNROLL
    for (int v = 0; v < kVectors; ++v) top = larger_of(top, hn::Abs(Whole().load(x + v * kLanes)));
    const bool is_finite = hn::AllTrue(kFloats, top < splat(kInfinity));
    top = at_least(splat(1e-30f), hn::MaxOfLanes(kFloats, top));
    const Vec factor = splat(127) / top;
    Int halves[2] = {hn::Zero(kInts), hn::Zero(kInts)};
    DUNNOCK_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Int codes = is_finite ? nearest(Whole().load(x + v * kLanes) * factor) : hn::Zero(kInts);
      hn::StoreU(hn::DemoteTo(kCodes, codes), kCodes, block->codes + v * kLanes);
      halves[2 * v / kVectors] = halves[2 * v / kVectors] + codes;
    }
    const int32_t sum = hn::GetLane(hn::SumOfLanes(kInts, halves[0] + halves[1]));
    const int32_t second = traits.scales == 2 ? hn::GetLane(hn::SumOfLanes(kInts, halves[1])) : 0;
    block->scale = is_finite ? hn::GetLane(top) * (1.0f / 127) : __builtin_nanf("");
    block->total = block->scale * static_cast<float>(sum);
    block->starts[0] = -traits.zero * (sum - second);
    block->starts[1] = -traits.zero * second;
  }
}

void expand_block(PanelKind kind, const uint8_t* block, float* out) {
  constexpr int64_t kWidth = kCodedPanelVectors * kLanes;
  const PanelTraits traits = kPanelTraits[static_cast<int>(kind)];
  const auto* halves = reinterpret_cast<const uint16_t*>(block);
  const auto* codes =
      reinterpret_cast<const int32_t*>(halves + kWidth * (traits.scales + (traits.has_minimum ? 1 : 0)));
  // A signed byte is an unsigned one with its top bit flipped.
  const int32_t flip = traits.bits == 8 && traits.zero == 0 ? 128 : 0;
  const Int mask = hn::Set(kInts, (1 << traits.bits) - 1);
  for (int64_t column = 0; column < kWidth; column += kLanes) {
    const Vec minimum = traits.has_minimum ? load_fp16(halves + kWidth + column) : splat(0);
    for (int word = 0; word < kBlockTerms / 4; ++word) {
      const Vec scale = load_fp16(halves + word * traits.scales / 8 * kWidth + column);
      Int bits = hn::LoadU(kInts, codes + word * traits.bits / 8 * kWidth + column);
      if (traits.bits == 4 && word % 2 == 1) bits = hn::ShiftRight<4>(bits);
      for (int i = 0; i < 4; ++i, bits = hn::ShiftRight<8>(bits)) {
        const Int code = ((bits & mask) ^ hn::Set(kInts, flip)) - hn::Set(kInts, traits.zero + flip);
        Whole().store(hn::ConvertTo(kFloats, code) * scale - minimum, out + (4 * word + i) * kWidth + column);
      }
    }
  }
}

void rotate(const Rows& matrix, const float* turns, int64_t head_size, float sign) {
  const int64_t half = head_size / 2;
  for (Rows m = matrix; m.rows > 0; --m.rows, m.in += m.in_pitch, m.out += m.out_pitch, turns += head_size) {
    for_each_vector(half, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
      const Vec cosine = access.load(turns + i);
      const Vec sine = access.load(turns + half + i) * splat(sign);
      for (int64_t at = i; at < m.columns; at += head_size) {
        const Vec first = access.load(m.in + at);
        const Vec second = access.load(m.in + at + half);
        access.store(first * cosine - second * sine, m.out + at);
        access.store(second * cosine + first * sine, m.out + at + half);
      }
    });
  }
}

Weighing weigh_scores(float* scores, int64_t seen, int64_t count, float scale) {
  Vec top = splat(-kInfinity);
  for_each_vector(seen, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
    top = hn::Max(top, access.load_or(splat(-kInfinity), scores + i));
  });
  top = hn::MaxOfLanes(kFloats, top) * splat(scale);
  Vec total = splat(0);
  for_each_vector(seen, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
    const Vec weight =
        access.keep(two_to_the(hn::MulSub(access.load(scores + i), splat(scale), top) * splat(kLog2E)), splat(0));
    Whole().store(weight, scores + i);
    total = total + weight;
  });
  for (int64_t i = (seen + kLanes - 1) / kLanes * kLanes; i < count; i += kLanes) Whole().store(splat(0), scores + i);
  return {hn::GetLane(top), hn::GetLane(hn::SumOfLanes(kFloats, total))};
}

void merge_shares(float* sums, const float* more, int64_t size, int64_t pitch, float* out) {
  Weighing& own = *reinterpret_cast<Weighing*>(sums + pitch);
  Vec factors[2] = {splat(1), splat(0)};
  if (more != nullptr) {
    const Weighing other = *reinterpret_cast<const Weighing*>(more + pitch);
    const bool rises = other.top > own.top;
    factors[rises ? 1 : 0] = splat(1);
    factors[rises ? 0 : 1] = exp_of(splat(rises ? own.top - other.top : other.top - own.top));
    own = {rises ? other.top : own.top, own.total * hn::GetLane(factors[0]) + other.total * hn::GetLane(factors[1])};
  }
  const Vec inverse = splat(out != nullptr ? 1 / own.total : 1);
  for_each_vector(size, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec sum = access.load(sums + i);
    if (more != nullptr) sum = sum * factors[0] + access.load(more + i) * factors[1];
    access.store(sum * inverse, (out != nullptr ? out : sums) + i);
  });
}

template <PanelKind... kKinds>
void add_kinds(Simd& table) {
  ((table.stored_gemm[static_cast<int>(kKinds)] =
        FloatProduct<WideningDot<kKinds>>::template run_at_width<kPanelVectors>),
   ...);
}

}  // namespace

void add_decoding(Simd& table) {
  add_kinds<PanelKind::f32, PanelKind::f16, PanelKind::bf16>(table);
  table.round_blocks = round_blocks;
  table.expand_block = expand_block;
  table.rotate = rotate;
  table.weigh_scores = weigh_scores;
  table.merge_shares = merge_shares;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
