// Products of 16-bit floats on the GEMM core, for the sets that have instructions for them.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/instructions.h"

namespace dunnock::cpu::DUNNOCK_ISA {

[[gnu::cold]] void add_half_products([[maybe_unused]] Simd& table) {
#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
  table.bf16.gemm = FloatProduct<BFloatDot>::run;
#elif defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
  table.fp16.gemm = FloatProduct<HalfDot>::run;
#endif
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
