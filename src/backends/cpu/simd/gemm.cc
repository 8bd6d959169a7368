// fp32 products on the GEMM core.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/instructions.h"

namespace dunnock::cpu::DUNNOCK_ISA {

void gemm(const GemmArgs& args) {
  FloatProduct<FloatDot>::run(args);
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
