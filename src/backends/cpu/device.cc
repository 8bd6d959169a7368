// Describes and measures this machine's CPU.
#include <chrono>
#include <cstring>

#include "backends/cpu/backend.h"
#include "core/machine.h"
#include "core/memory.h"

namespace dunnock {
namespace {

// The best rate of a few rounds, since noise only ever slows one down. `work` returns how much it did.
template <class Work>
double best_rate(int rounds, Work work) {
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    const double amount = work();
    best = std::max(best, amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

Device cpu::describe_device() {
  const Simd& chosen = chosen_instruction_set();
  Device device = {"cpu",
                   text("{} cores, {} KiB of second-level cache each", available_cores(), level2_cache_bytes() >> 10),
                   {chosen.name}};
  for (const Simd* table : supported_instruction_sets()) {
    if (table != &chosen) device.instruction_sets.emplace_back(table->name);
  }
  return device;
}

double measure_peak_flops() {
  return best_rate(20, [&simd = cpu::chosen_instruction_set()] { return simd.spin_multiply_adds(200'000); });
}

double measure_memory_bandwidth() {
  constexpr int64_t kBytes = 256 << 20;  // Well past any cache.
  const std::shared_ptr<std::byte> memory = allocate_resident(kBytes);
  std::memset(memory.get(), 0, kBytes);
  return best_rate(3, [&, &simd = cpu::chosen_instruction_set()] {
    float total = 0;
    simd.fold_rows(cpu::FoldOp::sum, {reinterpret_cast<float*>(memory.get()), 0, &total, 0, 1, kBytes / sizeof(float)},
                   1);
    return static_cast<double>(kBytes);
  });
}

}  // namespace dunnock
