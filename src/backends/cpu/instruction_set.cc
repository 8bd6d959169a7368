#include "backends/cpu/instruction_set.h"

#include <algorithm>
#include <cstdlib>

#include "core/check.h"

namespace dunnock::cpu {

// clang-format off
namespace avx512 { extern const Simd kTable; }
namespace avx2 { extern const Simd kTable; }
namespace ssse3 { extern const Simd kTable; }
namespace neon { extern const Simd kTable; }
// clang-format on

namespace {

struct Candidate {
  const Simd* table;
  bool is_supported;
};

// The features are those that cmake/instruction_sets.cmake compiles each set with.
std::vector<Candidate> candidates() {
#if defined(__x86_64__)
  // Every CPU with AVX2 also has F16C, which older compilers cannot ask for.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return {
      {&avx512::kTable, has_avx512}, {&avx2::kTable, has_avx2}, {&ssse3::kTable, __builtin_cpu_supports("ssse3") != 0}};
#else
  return {{&neon::kTable, true}};
#endif
}

}  // namespace

std::vector<const Simd*> supported_instruction_sets() {
  std::vector<const Simd*> tables;
  for (const Candidate& candidate : candidates()) {
    if (candidate.is_supported) tables.push_back(candidate.table);
  }
  return tables;
}

const Simd& chosen_instruction_set() {
  const std::vector<Candidate> all = candidates();
  const auto name_of = [](const Candidate& candidate) { return std::string_view(candidate.table->name); };
  auto first = all.begin();
  if (const char* cap = std::getenv("DUNNOCK_ISA"); cap != nullptr && *cap != '\0') {
    first = std::ranges::find(all, cap, name_of);
    require(first != all.end(), "DUNNOCK_ISA is '{}', but must be one of {}", cap, join(all, ", ", name_of));
  }
  const auto best = std::ranges::find(first, all.end(), true, &Candidate::is_supported);
  if (best == all.end())
    unsupported("this CPU lacks {}, the oldest instruction set that Dunnock supports", name_of(all.back()));
  return *best->table;
}

}  // namespace dunnock::cpu
