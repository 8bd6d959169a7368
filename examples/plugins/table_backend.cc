// A backend in a library of its own. It runs tanh and sigmoid from a table, as a small DSP might.
//
//   dunnock inspect model.onnx --plugin libtable_backend.so --backends table,cpu --backend-option table.entries=1024
#include <cmath>
#include <dunnock/plugin.hpp>

namespace {

namespace plugin = dunnock::plugin;

// Beyond it, both functions are flat.
constexpr float kReach = 16;

struct Backend {
  int entries = 8192;
};

struct Kernel {
  std::vector<float> table;
  int64_t elements;
};

dnk_fault open(const dnk_settings* settings, dnk_backend_info* info, void** handle) {
  return plugin::guarded([&] {
    Backend backend;
    for (const auto& [key, value] : std::span(settings->options, settings->option_count)) {
      backend.entries = std::atoi(value);
      if (key != std::string_view("entries") || backend.entries < 2 || backend.entries > 1 << 20)
        throw std::runtime_error("its only option is entries, from 2 to 1048576");
    }
    info->description = "tanh and sigmoid from a table";
    *handle = new Backend(backend);
  });
}

dnk_fault refuse(void* /*backend*/, const dnk_node* handle) {
  const plugin::Node node(handle);
  const bool is_known = node.op() == "tanh" || node.op() == "sigmoid";
  return is_known && node.input().dtype() == DNK_FLOAT32 ? nullptr : "it has only tanh and sigmoid of float32";
}

dnk_fault take(void* backend, const dnk_nodes* partitions, size_t count, dnk_answer* answer) {
  return plugin::guarded([&] {
    const int entries = static_cast<Backend*>(backend)->entries;
    for (const dnk_nodes& partition : std::span(partitions, count)) {
      for (const plugin::Node& node : plugin::nodes_of(partition)) {
        Kernel kernel = {{}, node.output().elements()};
        for (int i = 0; i <= entries; ++i) {
          const double x = (2.0 * i / entries - 1) * kReach;
          kernel.table.push_back(static_cast<float>(node.op() == "tanh" ? std::tanh(x) : 1 / (1 + std::exp(-x))));
        }
        const plugin::Claim claim = {"table_lookup", {node}, {{node.input()}}, {node.output()}};
        claim.send(answer, new Kernel(std::move(kernel)));
      }
    }
  });
}

// It names no kind of memory, so its arguments are plain pointers.
dnk_fault enqueue(void* /*queue*/, void* handle, const dnk_argument* arguments, double* /*seconds*/) {
  const auto& [table, elements] = *static_cast<Kernel*>(handle);
  const auto* x = static_cast<const float*>(arguments[0].address.buffer);
  const auto last = static_cast<float>(table.size() - 1);
  std::transform(x, x + elements, static_cast<float*>(arguments[1].address.buffer),
                 [&table = table, last](float value) {
                   if (std::isnan(value)) return value;
                   const float place = (std::clamp(value / kReach, -1.0f, 1.0f) + 1) / 2 * last;
                   const auto below = static_cast<size_t>(std::min(place, last - 1));
                   return std::lerp(table[below], table[below + 1], place - static_cast<float>(below));
                 });
  return nullptr;
}

constexpr dnk_backend kBackend = {.size = sizeof(dnk_backend),
                                  .name = "table",
                                  .open = open,
                                  .close = [](void* backend) { delete static_cast<Backend*>(backend); },
                                  .refuse = refuse,
                                  .take = take,
                                  .release_kernel = [](void* kernel) { delete static_cast<Kernel*>(kernel); },
                                  .enqueue = enqueue};
constexpr const dnk_backend* kBackends[] = {&kBackend};

}  // namespace

const dnk_plugin dnk_plugin_table = {DNK_PLUGIN_VERSION, sizeof(dnk_plugin), &plugin::host, kBackends, 1};
