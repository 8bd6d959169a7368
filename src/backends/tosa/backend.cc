// The plug-in's table. Each partition becomes one TOSA program.
#include <fmt/format.h>

#include "backends/tosa/lowering.h"
#include "backends/tosa/reference_model.h"

namespace dunnock::tosa {
namespace {

using plugin::guarded;

// That of an NPU's driver, rather than the reference model's.
constexpr double kCrossingSeconds = 30e-6;
constexpr const char* kInstallHint = "the TOSA reference model is not in PATH; `pip install tosa-tools` has it";

struct Backend {
  std::filesystem::path folder;  // For the files, if they are wanted.
  std::filesystem::path program;
  std::string description;
  int files = 0;
};

dnk_fault open(const dnk_settings* settings, dnk_backend_info* info, void** handle) {
  return guarded([&] {
    Backend backend = {.program = find_program("tosa_reference_model")};
    for (const auto& [key, value] : std::span(settings->options, settings->option_count)) {
      if (key == std::string_view("out")) {
        backend.folder = value;
        std::filesystem::create_directories(backend.folder);
      } else if (key != std::string_view("program")) {
        throw std::runtime_error(fmt::format("it has no option '{}'; it has out and program", key));
      } else {
        backend.program = find_program(value);
        if (backend.program.empty()) throw std::runtime_error(fmt::format("there is no program {}", value));
      }
    }
    info->is_unavailable = backend.program.empty() && backend.folder.empty() ? 1 : 0;
    if (info->is_unavailable != 0)
      throw std::runtime_error(fmt::format("{}. To only write files, give the option tosa.out", kInstallHint));
    backend.description = "TOSA 1.0" + (backend.program.empty() ? "" : ", run by " + backend.program.string());
    auto* own = new Backend(std::move(backend));
    *info = {.description = own->description.c_str(), .crossing_seconds = kCrossingSeconds};
    *handle = own;
  });
}

dnk_fault take(void* handle, const dnk_nodes* partitions, size_t count, dnk_answer* answer) {
  Backend& backend = *static_cast<Backend*>(handle);
  return guarded([&] {
    for (const dnk_nodes& partition : std::span(partitions, count)) {
      const Lowering lowering(plugin::nodes_of(partition));
      auto executable =
          std::make_unique<Executable>(Executable{lowering.serialize(), lowering.inputs, lowering.outputs});
      if (!backend.folder.empty())
        write_file(backend.folder / fmt::format("part{}.tosa", backend.files++), "", executable->file);
      lowering.claim.send(answer, executable.release());
    }
  });
}

dnk_fault enqueue(void* backend, void* kernel, const dnk_argument* arguments, double* /*seconds*/) {
  const std::filesystem::path& program = static_cast<Backend*>(backend)->program;
  return program.empty() ? kInstallHint : guarded([&] { run(program, *static_cast<Executable*>(kernel), arguments); });
}

constexpr dnk_backend kBackend = {
    .size = sizeof(dnk_backend),
    .name = "tosa",
    .open = open,
    .close = [](void* backend) { delete static_cast<Backend*>(backend); },
    .refuse = [](void*, const dnk_node* node) { return guarded([&] { const Lowering trial({Node(node)}, true); }); },
    .take = take,
    .release_kernel = [](void* kernel) { delete static_cast<Executable*>(kernel); },
    .enqueue = enqueue};
constexpr const dnk_backend* kBackends[] = {&kBackend};

}  // namespace
}  // namespace dunnock::tosa

const dnk_plugin dnk_plugin_table = {DNK_PLUGIN_VERSION, sizeof(dnk_plugin), &dunnock::plugin::host,
                                     dunnock::tosa::kBackends, 1};
