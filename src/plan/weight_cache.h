// Holds the weights that a run needs only now and then, such as experts, within a fixed size.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "core/digest.h"

namespace dunnock {

// For one run at a time.
class WeightCache {
 public:
  // Kernels call this while they are made, and so before the first look-up.
  void expect(int64_t bytes);
  // Takes up to so many more bytes, also before the first look-up.
  void widen(int64_t bytes);
  int64_t bytes() const { return slot_count_ * slot_bytes_; }

  // It stays valid until the next call. `fill` is called for weights that are not there, in place of those unused
  // longest.
  template <class Fill>
  std::byte* get(Digest identity, const Fill& fill) {
    const auto found = places_.find(identity);
    const size_t slot = found != places_.end() ? found->second : evict();
    std::byte* data = memory_.get() + slot * slot_bytes_;
    if (slots_[slot].last_use == 0) {
      fill(data);
      admit(identity, slot);
    }
    slots_[slot].last_use = ++clock_;
    return data;
  }

 private:
  struct Slot {
    Digest identity;
    uint64_t last_use = 0;  // 0 while it is empty.
  };

  size_t evict();
  void admit(Digest identity, size_t slot);

  int64_t slot_bytes_ = 0;
  int64_t slot_count_ = 1;
  std::shared_ptr<std::byte> memory_;
  std::vector<Slot> slots_;
  std::unordered_map<Digest, size_t, Digest::Hash> places_;
  decltype(places_)::node_type spare_;  // It saves an allocation.
  uint64_t clock_ = 0;
};

}  // namespace dunnock
