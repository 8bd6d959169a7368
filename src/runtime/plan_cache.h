// The plans of one session, by input types.
#pragma once

#include <mutex>

#include "plan/plan.h"

namespace dunnock {

class PlanCache {
 public:
  // A plan holds no arena and shares its weights, so it is small. This covers every length of a text encoder.
  static constexpr size_t kCapacity = 256;

  // Null if there is none. Allocates nothing.
  std::shared_ptr<const Plan> find(std::span<const Tensor> inputs);
  // Drops the plan that has gone unused for longest if the cache is full.
  void insert(std::span<const Tensor> inputs, std::shared_ptr<const Plan> plan);

 private:
  struct Entry {
    Types types;
    std::shared_ptr<const Plan> plan;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;  // The most recently used comes last.
};

}  // namespace dunnock
