#include "train/state_memory.h"

#include <numeric>

namespace dunnock {
namespace {

// Reading or writing a weight has it in the file's form, widened, and in our own.
constexpr int64_t kTransientCopies = 3;
// Before there is a plan to count: what planning a step may take, in multiples of the parsed model.
constexpr int64_t kPlanningFactor = 24;

}  // namespace

Holdings StateMemory::holdings(bool adds_sums) const {
  Holdings all;
  for (Parameter& parameter : parameters_) {
    const int64_t bytes = parameter.value.type().bytes();
    const size_t more = adds_sums && parameter.is_trained && !parameter.gradient_sum ? 1 : 0;
    all.state.insert(all.state.end(), parameter.tensors().size() + more, bytes);
    all.transient = std::max(all.transient, kTransientCopies * bytes);
  }
  return all;
}

void StateMemory::stream_if_crowded() const {
  WeightStore& store = planner_.weights();
  const Holdings all = holdings(false);
  const int64_t bytes = std::accumulate(all.state.begin(), all.state.end(),
                                        all.transient + program_bytes(planner_.threads, kPlanningFactor * entries_));
  if (bytes > planner_.budget().value_or(INT64_MAX) && all.transient >= kTransientCopies * kMinStoredBytes)
    store.start_streaming();
}

Tensor StateMemory::zeros(const TensorType& type) {
  const std::shared_ptr<File>& swap = planner_.weights().swap_file();
  const bool is_mapped = swap && type.bytes() >= kMinStoredBytes;
  const std::shared_ptr<std::byte> memory =
      is_mapped ? swap->map(swap->extend(type.bytes()), type.bytes(), true) : slabs_.allocate(type.bytes());
  if (is_mapped) mapped_.emplace(memory.get(), memory);
  return {type, memory.get(), memory};
}

void StateMemory::wake(const Tensor& tensor) const {
  if (!mapped_.contains(tensor.data())) return;
  planner_.weights().swap_file()->check_owner();
  page_in(tensor.bytes());
}

void StateMemory::rest(const Tensor& tensor) const {
  if (mapped_.contains(tensor.data())) page_out(tensor.bytes());
}

void StateMemory::provide() {
  const WeightStore& store = planner_.weights();
  const bool moves = store.is_streaming() && !is_in_storage_;
  if (moves) slabs_ = {};
  // Nothing changes unless there is room for all of it.
  std::vector<std::pair<Tensor*, Tensor>> changes;
  for (Parameter& parameter : parameters_) {
    parameter.memory = this;
    for (Tensor* tensor : parameter.tensors()) {
      if (moves || tensor->data() == nullptr) changes.emplace_back(tensor, zeros(tensor->type()));
    }
  }
  slabs_.end_writing();
  for (const auto& [tensor, fresh] : changes) {
    if (tensor->data() == nullptr) continue;
    wake(fresh);
    std::ranges::copy(tensor->bytes(), fresh.data());
    rest(fresh);
  }
  for (const auto& [tensor, fresh] : changes) *tensor = fresh;
  is_in_storage_ = store.is_streaming();
}

void StateMemory::rest() const {
  for (Parameter& parameter : parameters_) {
    for (const Tensor* tensor : parameter.tensors()) rest(*tensor);
  }
}

void StateMemory::copy(const Tensor& from, const Tensor& to) const {
  for (const Tensor* tensor : {&from, &to}) wake(*tensor);
  std::ranges::copy(from.bytes(), to.data());
  for (const Tensor* tensor : {&from, &to}) rest(*tensor);
}

}  // namespace dunnock
