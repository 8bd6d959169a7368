#include "runtime/backend_list.h"

#include "backends/registry.h"
#include "core/check.h"
#include "core/machine.h"

namespace dunnock {
namespace {

// Fails each node, so that the reports give the cause of the fallback.
class Absent final : public Backend {
 public:
  Absent(std::string name, std::string cause) : name_(std::move(name)), cause_(std::move(cause)) {}

  std::string_view name() const override { return name_; }
  bool has_kernel_for(const Node&) const override { return true; }
  KernelPtr compile(const Node&) override { return nullptr; }

  Answer take(const Subgraph& offered, const Terms&) override {
    Answer answer;
    for (Node* node : offered.nodes()) answer.failed.push_back({node, cause_});
    return answer;
  }

 private:
  std::string name_;
  std::string cause_;
};

DType precision_named(std::string_view name) {
  require(name == "fp32" || name == "bf16" || name == "fp16", "the precision must be fp32, bf16 or fp16, not '{}'",
          name);
  return name == "fp32" ? DType::f32 : name == "bf16" ? DType::bf16 : DType::f16;
}

}  // namespace

int thread_count(int requested) {
  require(requested >= 0 && requested <= Team::kMaxThreads, "the number of threads must be from 1 to {}, not {}",
          Team::kMaxThreads, requested);
  return requested > 0 ? requested : std::min(available_cores(), Team::kMaxThreads);
}

BackendList::BackendList(const SessionOptions& options, int threads) {
  require(!options.backends.empty(), "the list of backends is empty");
  const BackendSettings settings = {threads, precision_named(options.precision), options.cache_dir,
                                    options.backend_options};
  const auto add = [&](const std::string& name, bool may_be_absent) {
    if (find(name) != nullptr) return false;
    try {
      owned_.push_back(make_backend(name, settings));
    } catch (const Unavailable& error) {
      unavailable.push_back(text("backend '{}' is not available: {}", name, error.what()));
      if (!may_be_absent) unsupported("{}", unavailable.back());
      owned_.push_back(std::make_unique<Absent>(name, error.what()));
    }
    all_.push_back(owned_.back().get());
    return true;
  };
  for (const std::string& name : options.backends) add(name, !options.strict && name != options.backends.back());
  if (options.strict) all_.resize(1);
  if (!options.strict) add(std::string(kLastResortBackend), false);
  for (const auto& [glob, name] : options.placements) {
    if (!add(name, false)) continue;
    all_.back()->takes_only_placed = true;
    std::rotate(all_.begin(), all_.end() - 1, all_.end());
  }
  for (const auto& [key, value] : options.backend_options) {
    const auto is_for = [&key = key](const auto& backend) {
      return !std::ranges::contains(kBuiltInBackends, backend->name()) && key.starts_with(text("{}.", backend->name()));
    };
    require(std::ranges::any_of(owned_, is_for), "no backend in use takes the option '{}'; options read BACKEND.KEY",
            key);
  }
  for (const Backend* backend : all_) {
    if (options.memory_budget && !backend->own_memory.empty())
      unsupported("a memory budget cannot hold with the backend '{}', whose driver takes memory of its own",
                  backend->name());
  }
}

const Backend* BackendList::find(std::string_view name) const {
  const auto found = std::ranges::find(all_, name, &Backend::name);
  return found != all_.end() ? *found : nullptr;
}

}  // namespace dunnock
