#include "runtime/plan_cache.h"

namespace dunnock {

std::optional<std::shared_ptr<const Stage>> PlanCache::find(Digest key) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::find_if(entries_.rbegin(), entries_.rend(), [&](const auto& entry) { return entry.first == key; });
  if (found == entries_.rend()) return std::nullopt;
  std::rotate(found.base() - 1, found.base(), entries_.end());
  return entries_.back().second;
}

void PlanCache::swap(PlanCache& other) noexcept {
  const std::scoped_lock lock(mutex_, other.mutex_);
  entries_.swap(other.entries_);
}

void PlanCache::insert(Digest key, std::shared_ptr<const Stage> stage) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() == kCapacity) entries_.erase(entries_.begin());
  if (stage) ++insertions_;
  entries_.emplace_back(key, std::move(stage));
}

void PlanCache::clear() {
  const std::lock_guard lock(mutex_);
  entries_.clear();
}

int64_t PlanCache::insertions() const {
  const std::lock_guard lock(mutex_);
  return insertions_;
}

}  // namespace dunnock
