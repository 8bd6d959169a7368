// Gives the parameters of a trainer their memory, and moves them to storage when the budget has no room for them.
#pragma once

#include "runtime/planner.h"
#include "train/parameters.h"

namespace dunnock {

class StateMemory {
 public:
  StateMemory(Planner& planner, std::vector<Parameter>& parameters, int64_t entries)
      : planner_(planner), parameters_(parameters), entries_(entries) {}

  // Has the weight store stream if the state alone leaves the budget no room to plan a step. There must be no plan.
  void stream_if_crowded() const;
  // Gives memory to each tensor that has none, and follows the weight store into storage.
  void provide();
  // With `adds_sums`, as if each trained weight had a gradient sum.
  Holdings holdings(bool adds_sums) const;
  // Pages out all that is in storage.
  void rest() const;
  // Between two tensors of a parameter.
  void copy(const Tensor& from, const Tensor& to) const;
  // These two page a tensor in and out, if it is in storage.
  void wake(const Tensor& tensor) const;
  void rest(const Tensor& tensor) const;

 private:
  Tensor zeros(const TensorType& type);

  Planner& planner_;
  std::vector<Parameter>& parameters_;
  int64_t entries_;  // Of the parsed model.
  bool is_in_storage_ = false;
  SlabAllocator slabs_;
  std::unordered_map<const std::byte*, std::shared_ptr<std::byte>> mapped_;
};

}  // namespace dunnock
