#include "runtime/backend_list.h"

#include "backends/registry.h"
#include "core/check.h"
#include "core/machine.h"

namespace dunnock {

int thread_count(int requested) {
  require(requested >= 0 && requested <= Team::kMaxThreads, "the number of threads must be from 1 to {}, not {}",
          Team::kMaxThreads, requested);
  return requested > 0 ? requested : std::min(available_cores(), Team::kMaxThreads);
}

BackendList::BackendList(std::vector<std::string> names, bool strict, int threads, std::string_view precision) {
  require(!names.empty(), "the list of backends is empty");
  require(precision == "fp32" || precision == "bf16" || precision == "fp16",
          "the precision must be fp32, bf16 or fp16, not '{}'", precision);
  const DType dtype = precision == "fp32" ? DType::f32 : precision == "bf16" ? DType::bf16 : DType::f16;
  names.emplace_back(kLastResortBackend);
  for (const std::string& name : names) all_.push_back(owned_.emplace_back(make_backend(name, threads, dtype)).get());
  if (strict) all_.resize(1);
}

}  // namespace dunnock
