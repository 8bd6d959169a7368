#include "backends/opencl/tuning.h"

#include "backends/opencl/kernel.h"

namespace dunnock::opencl {
namespace {

// The first run also compiles, on some drivers.
constexpr int kTimedRuns = 4;

// On operands that are all zeros, which are valid indices too.
double measure(Kernel& kernel, const Group& group, Queue& queue) {
  std::vector<cl::Buffer> buffers;
  std::vector<dnk_argument> arguments;
  const auto add = [&](int64_t bytes) {
    arguments.push_back({{buffers.emplace_back(queue.device.context, CL_MEM_READ_WRITE, bytes)()}});
    queue.plain.enqueueFillBuffer(buffers.back(), cl_uchar{0}, 0, bytes);
  };
  for (const plugin::Claim::Input& input : group.claim.inputs) add(input.value.bytes());
  for (const Value& output : group.claim.outputs) add(output.bytes());
  if (group.claim.scratch_bytes > 0) add(group.claim.scratch_bytes);
  double best = kernel.time(queue, arguments.data());
  for (int run = 1; run < kTimedRuns; ++run) best = std::min(best, kernel.time(queue, arguments.data()));
  return best;
}

}  // namespace

std::vector<Group> render_best(const Device& device, const std::vector<Group>& groups) {
  std::vector<Group> chosen;
  std::map<std::string, int> variants;  // By problem.
  std::vector<Group> trials;
  for (const Group& group : groups) {
    const Group& usual = chosen.emplace_back(rendered(group));
    if (usual.problem.empty() || !variants.emplace(usual.problem, -1).second) continue;
    if (const std::optional<std::string> stored = device.cache.find(usual.problem)) {
      variants[usual.problem] = std::stoi(*stored);
    } else if (device.tunes) {
      for (const int variant : usual.variants) trials.push_back(rendered(group, variant));
    }
  }
  if (!trials.empty()) {
    Device uncached = device;
    uncached.cache = {};
    Queue queue(device);
    const std::vector<std::unique_ptr<Kernel>> kernels = Kernel::build(uncached, trials);
    std::map<std::string, double> fastest;
    for (size_t i = 0; i < trials.size(); ++i) {
      const double seconds = measure(*kernels[i], trials[i], queue);
      double& record = fastest.emplace(trials[i].problem, seconds).first->second;
      if (seconds <= record) std::tie(record, variants[trials[i].problem]) = std::pair(seconds, trials[i].variant);
    }
    for (const auto& [problem, seconds] : fastest) device.cache.add(problem, std::to_string(variants[problem]));
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (const auto found = variants.find(chosen[i].problem); found != variants.end() && found->second >= 0)
      chosen[i] = rendered(groups[i], found->second);
  }
  return chosen;
}

}  // namespace dunnock::opencl
