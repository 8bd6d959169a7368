#include "runtime/profile.h"

#include "core/check.h"

namespace dunnock {

std::vector<KernelRecord> median_times(int repeats, const std::function<std::vector<KernelRecord>()>& run) {
  require(repeats > 0, "the number of repeats must be positive, not {}", repeats);
  std::vector<KernelRecord> records;
  std::vector<std::vector<double>> samples;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    records = run();
    require(repeat == 0 || samples.size() == records.size(), "the runs differ, since another thread changed the state");
    samples.resize(records.size());
    for (size_t i = 0; i < records.size(); ++i) samples[i].push_back(records[i].seconds);
  }
  for (size_t i = 0; i < records.size(); ++i) {
    std::ranges::nth_element(samples[i], samples[i].begin() + repeats / 2);
    records[i].seconds = samples[i][repeats / 2];
  }
  return records;
}

std::vector<KernelRecord> median_times(const Plan& plan, int repeats, const std::function<void(double*)>& run) {
  return median_times(repeats, [&] {
    std::vector<KernelRecord> records = plan.records();
    std::vector<double> seconds(records.size());
    run(seconds.data());
    for (size_t i = 0; i < records.size(); ++i) records[i].seconds = seconds[i];
    return records;
  });
}

}  // namespace dunnock
