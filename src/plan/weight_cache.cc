#include "plan/weight_cache.h"

#include "core/check.h"
#include "core/integer.h"
#include "core/memory.h"

namespace dunnock {

void WeightCache::expect(int64_t bytes) {
  require(!memory_ || bytes <= slot_bytes_, "a later plan has larger experts than the first");
  slot_bytes_ = std::max(slot_bytes_, round_up(bytes, kCacheLine));
}

void WeightCache::widen(int64_t bytes) {
  if (!memory_ && slot_bytes_ > 0) slot_count_ += std::max<int64_t>(bytes, 0) / slot_bytes_;
}

size_t WeightCache::evict() {
  if (!memory_) {
    memory_ = reserve_zeros(bytes());
    slots_.resize(slot_count_);
  }
  const auto oldest = std::ranges::min_element(slots_, {}, &Slot::last_use);
  if (oldest->last_use != 0) spare_ = places_.extract(oldest->identity);
  oldest->last_use = 0;
  return oldest - slots_.begin();
}

void WeightCache::admit(Digest identity, size_t slot) {
  slots_[slot].identity = identity;
  if (!spare_) return void(places_.emplace(identity, slot));
  spare_.key() = identity;
  spare_.mapped() = slot;
  places_.insert(std::move(spare_));
}

}  // namespace dunnock
