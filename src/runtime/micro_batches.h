// Running a batch in equal parts.
#pragma once

#include <functional>

#include "dunnock/model.h"

namespace dunnock {

// The size of the first axis of all inputs for which the model leaves it open. 1 if they differ, or if there are none.
int64_t batch_size_of(std::span<const TensorInfo> declared, std::span<const Tensor> given);
bool has_batch(const TensorInfo& declared);
// One of `count` equal parts of the first axis. It does not own its elements.
Tensor part_of_batch(const Tensor& whole, int64_t part, int64_t count);

using Predict = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

// Runs noise as a batch of two halves, and each half alone. Returns the first output whose halves then differ by more
// than this relative error, or nothing. An output with no batch passes unless the batch `must_lead` each of them.
std::optional<size_t> find_mixing(std::span<const TensorInfo> declared, std::span<const Shape> half_shapes,
                                  const Predict& predict, double tolerance, bool must_lead);

// True if a batch of these types can be split without changing any result beyond rounding.
bool has_independent_samples(std::span<const TensorInfo> declared, std::span<const Tensor> given,
                             const Predict& predict);

}  // namespace dunnock
