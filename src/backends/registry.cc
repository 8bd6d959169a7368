#include "backends/registry.h"

#include "backends/cpu/backend.h"
#include "backends/ref/backend.h"
#include "core/check.h"

namespace dunnock {

std::unique_ptr<Backend> make_backend(std::string_view name, int threads, DType precision) {
  if (name == "cpu") return cpu::make_backend(threads, precision);
  if (name == "ref") return ref::make_backend();
  fail("there is no backend named '{}'; the backends are cpu and ref", name);
}

std::vector<Device> devices() {
  return {cpu::describe_device(), {"ref", "plain loops with wide accumulators, on one thread", {}}};
}

}  // namespace dunnock
