#include "backends/cpu/instruction_set.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "core/check.h"

#if !defined(__x86_64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace dunnock::cpu {

// Each of these puts its set's functions into a table, and may run only on a CPU that has the set.
using Installer = void(Simd&);
// clang-format off
namespace ssse3 { Installer add_all; }
namespace avx2 { Installer add_all; }
namespace avx2_vnni { Installer add_coded_products, add_integer_products; }
namespace avx512 { Installer add_all; }
namespace avx512_vnni { Installer add_coded_products, add_integer_products; }
namespace avx512_bf16 { Installer add_half_products, add_lookup, add_narrow_weights; }
namespace neon { Installer add_all; }
namespace neon_dot { Installer add_coded_products, add_half_products, add_integer_products; }
namespace neon_i8mm { Installer add_half_products, add_integer_products, add_narrow_weights; }
// clang-format on

namespace {

// A table is filled only if it is asked for, so the code of the other sets is never paged in.
struct Candidate {
  const Simd& table() const {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (filled.name == nullptr) {
      for (Installer* install : installers) install(filled);
      filled.name = name;
    }
    return filled;
  }

  const char* name;
  bool is_supported;
  std::vector<Installer*> installers;
  mutable Simd filled{};
};

// The features are those that cmake/instruction_sets.cmake compiles each set with.
std::vector<Candidate> list_candidates() {
#if defined(__x86_64__)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi") &&
                        __builtin_cpu_supports("bmi2");
#ifdef DUNNOCK_AVX2_ALONE
  return {{"avx2", has_avx2, {avx2::add_all}}};
#else
  const bool has_avx2_vnni = has_avx2 && __builtin_cpu_supports("avxvnni");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  const bool has_bf16 = has_vnni && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vbmi");
  return {
      {"avx512_bf16",
       has_bf16,
       {avx512::add_all, avx512_vnni::add_coded_products, avx512_vnni::add_integer_products,
        avx512_bf16::add_half_products, avx512_bf16::add_lookup, avx512_bf16::add_narrow_weights}},
      {"avx512_vnni", has_vnni, {avx512::add_all, avx512_vnni::add_coded_products, avx512_vnni::add_integer_products}},
      {"avx512", has_avx512, {avx512::add_all}},
      {"avx2_vnni", has_avx2_vnni, {avx2::add_all, avx2_vnni::add_coded_products, avx2_vnni::add_integer_products}},
      {"avx2", has_avx2, {avx2::add_all}},
      {"ssse3", __builtin_cpu_supports("ssse3") != 0, {ssse3::add_all}}};
#endif
#else
  const auto has = [](int list, uint64_t features) { return (getauxval(list) & features) == features; };
  const bool has_dot = has(AT_HWCAP, HWCAP_ASIMDDP | HWCAP_ASIMDHP);
  return {{"neon_i8mm",
           has_dot && has(AT_HWCAP2, HWCAP2_I8MM | HWCAP2_BF16),
           {neon::add_all, neon_dot::add_coded_products, neon_dot::add_half_products, neon_i8mm::add_half_products,
            neon_i8mm::add_integer_products, neon_i8mm::add_narrow_weights}},
          {"neon_dot",
           has_dot,
           {neon::add_all, neon_dot::add_coded_products, neon_dot::add_half_products, neon_dot::add_integer_products}},
          {"neon", true, {neon::add_all}}};
#endif
}

const std::vector<Candidate>& candidates() {
  static const std::vector<Candidate> all = list_candidates();
  return all;
}

}  // namespace

std::vector<const Simd*> supported_instruction_sets() {
  std::vector<const Simd*> tables;
  for (const Candidate& candidate : candidates()) {
    if (candidate.is_supported) tables.push_back(&candidate.table());
  }
  return tables;
}

const Simd& chosen_instruction_set() {
  const std::vector<Candidate>& all = candidates();
  const auto name_of = [](const Candidate& candidate) { return std::string_view(candidate.name); };
  auto first = all.begin();
  if (const char* cap = std::getenv("DUNNOCK_ISA"); cap != nullptr && *cap != '\0') {
    first = std::ranges::find(all, cap, name_of);
    require(first != all.end(), "DUNNOCK_ISA is '{}', but must be one of {}", cap, join(all, ", ", name_of));
  }
  const auto best = std::ranges::find(first, all.end(), true, &Candidate::is_supported);
  if (best == all.end())
    unsupported("this CPU lacks {}, the oldest instruction set that Dunnock supports", name_of(all.back()));
  return best->table();
}

}  // namespace dunnock::cpu
