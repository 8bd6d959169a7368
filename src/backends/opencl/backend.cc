// The plug-in's table.
#include "backends/opencl/kernel.h"
#include "backends/opencl/memory.h"
#include "backends/opencl/operations.h"
#include "backends/opencl/tuning.h"

namespace dunnock::opencl {
namespace {

// A wait for the queue, and the launch after it.
constexpr double kCrossingSeconds = 30e-6;

struct Backend : Device {
  using Device::Device;

  dnk_memory memory = memory_of(*this);
};

Device& device_of(void* backend) {
  return *static_cast<Device*>(backend);
}

dnk_fault open(const dnk_settings* settings, dnk_backend_info* info, void** handle) {
  return guarded([&] {
    try {
      auto* backend = new Backend(*settings);
      *info = {backend->description.c_str(), &backend->memory, 1, &backend->memory.name, 1, kCrossingSeconds};
      *handle = static_cast<Device*>(backend);
    } catch (const NoDevice&) {
      info->is_unavailable = 1;
      throw;
    }
  });
}

dnk_fault refuse(void* backend, const dnk_node* node) {
  static thread_local std::string reason;
  const dnk_fault fault = guarded([&] { reason = refusal_of(Node(node), device_of(backend).target); });
  return fault != nullptr || reason.empty() ? fault : reason.c_str();
}

dnk_fault take(void* backend, const dnk_nodes* partitions, size_t count, dnk_answer* answer) {
  return guarded([&] {
    const Device& device = device_of(backend);
    std::vector<Group> groups;
    for (const dnk_nodes& partition : std::span(partitions, count))
      std::ranges::move(find_groups(plugin::nodes_of(partition), device.target), std::back_inserter(groups));
    groups = render_best(device, groups);
    std::vector<std::unique_ptr<Kernel>> kernels = Kernel::build(device, groups);
    for (size_t i = 0; i < groups.size(); ++i) groups[i].claim.send(answer, kernels[i].release());
  });
}

dnk_fault enqueue(void* queue, void* kernel, const dnk_argument* arguments, double* seconds) {
  return guarded([&] {
    if (seconds == nullptr) return static_cast<Kernel*>(kernel)->enqueue(*static_cast<Queue*>(queue), arguments);
    *seconds = static_cast<Kernel*>(kernel)->time(*static_cast<Queue*>(queue), arguments);
  });
}

void* native(void* backend, const char* name) {
  if (std::string_view(name) == "context") return device_of(backend).context();
  return std::string_view(name) == "device" ? device_of(backend).handle() : nullptr;
}

constexpr dnk_backend kBackend = {
    .size = sizeof(dnk_backend),
    .name = "opencl",
    .open = open,
    .close = [](void* backend) { delete static_cast<Backend*>(&device_of(backend)); },
    .refuse = refuse,
    .take = take,
    .prepare = [](void* kernel, size_t input, const void* stored, void* prepared) -> dnk_fault {
      static_cast<Kernel*>(kernel)->forms[input].prepare(static_cast<const float*>(stored), prepared);
      return nullptr;
    },
    .release_kernel = [](void* kernel) { delete static_cast<Kernel*>(kernel); },
    .open_queue = [](void* backend, void** queue) { return guarded([&] { *queue = new Queue(device_of(backend)); }); },
    .close_queue = [](void* queue) { delete static_cast<Queue*>(queue); },
    .enqueue = enqueue,
    .wait = [](void* queue) { return guarded([&] { static_cast<Queue*>(queue)->wait(); }); },
    .native = native};
constexpr const dnk_backend* kBackends[] = {&kBackend};

}  // namespace
}  // namespace dunnock::opencl

const dnk_plugin dnk_plugin_table = {DNK_PLUGIN_VERSION, sizeof(dnk_plugin), &dunnock::plugin::host,
                                     dunnock::opencl::kBackends, 1};
