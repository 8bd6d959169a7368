#include "backends/registry.h"

#include "backends/cpu/backend.h"
#include "backends/plugin/backend.h"
#include "backends/plugin/loader.h"
#include "backends/ref/backend.h"
#include "core/check.h"

namespace dunnock {

std::unique_ptr<Backend> make_backend(std::string_view name, const BackendSettings& settings) {
  if (name == "cpu") return cpu::make_backend(settings.threads, settings.precision);
  if (name == "ref") return ref::make_backend();
  if (const dnk_backend* table = hosting::find_backend(name)) return hosting::open_backend(*table, settings);
  std::vector<std::string> names = hosting::backend_names();
  names.insert(names.begin(), std::begin(kBuiltInBackends), std::end(kBuiltInBackends));
  fail("there is no backend named '{}'; the backends are {}", name, join(names));
}

std::vector<Device> devices() {
  std::vector<Device> all = {cpu::describe_device(), {"ref", "plain loops with wide accumulators, on one thread", {}}};
  for (const std::string& name : hosting::backend_names()) {
    try {
      all.push_back({name, std::string(make_backend(name, {})->device())});
    } catch (const Error& error) {
      all.push_back({name, text("not available: {}", error.what()), {}, false});
    }
  }
  return all;
}

}  // namespace dunnock
