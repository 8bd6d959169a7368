#include "runtime/plan_cache.h"

namespace dunnock {

std::shared_ptr<const Plan> PlanCache::find(std::span<const Tensor> inputs) {
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.end(); entry != entries_.begin();) {
    --entry;
    if (!std::ranges::equal(entry->types, inputs, {}, {}, &Tensor::type)) continue;
    std::rotate(entry, entry + 1, entries_.end());
    return entries_.back().plan;
  }
  return nullptr;
}

void PlanCache::insert(std::span<const Tensor> inputs, std::shared_ptr<const Plan> plan) {
  Types types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  const std::lock_guard lock(mutex_);
  if (entries_.size() == kCapacity) entries_.erase(entries_.begin());
  entries_.push_back({std::move(types), std::move(plan)});
}

}  // namespace dunnock
