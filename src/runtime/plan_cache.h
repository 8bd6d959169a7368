// The stages of one session, by the identity of their input types and of the answers that led to them.
#pragma once

#include <mutex>

#include "runtime/compiler.h"

namespace dunnock {

class PlanCache {
 public:
  // A plan holds no arena and shares its weights, so it is small. This covers every length of a text encoder.
  static constexpr size_t kCapacity = 256;

  // Allocates nothing. A null stage records that none can be made.
  std::optional<std::shared_ptr<const Stage>> find(Digest key);
  // Drops the plan that has gone unused for longest if the cache is full.
  void insert(Digest key, std::shared_ptr<const Stage> stage);
  int64_t insertions() const;
  void swap(PlanCache& other) noexcept;
  void clear();

 private:
  mutable std::mutex mutex_;
  std::vector<std::pair<Digest, std::shared_ptr<const Stage>>> entries_;  // The most recently used comes last.
  int64_t insertions_ = 0;
};

}  // namespace dunnock
