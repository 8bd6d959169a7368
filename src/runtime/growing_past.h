// A decoder takes its past keys and values as inputs, and gives them back longer. One plan serves each doubling of
// their length: they are copied into buffers of that capacity, and the results are cut back.
#pragma once

#include <optional>

#include "dunnock/model.h"
#include "graph/graph.h"

namespace dunnock {

// For each input of a lowered graph, the axis along which it is extended to make an output, or -1.
std::vector<int> find_pasts(const Graph& graph);

// Which arguments of one run grow, and how far.
struct Growth {
  // Nothing unless there are pasts, all of one length that is worth padding. `declared` has the open dimensions.
  static std::optional<Growth> of(const std::vector<int>& pasts, const std::vector<TensorInfo>& declared,
                                  std::span<const Tensor> arguments);

  int64_t capacity() const;
  int64_t shortest() const;
  // The type that an argument has when the past has `other` entries.
  TensorType type_at(int64_t other, const Tensor& argument, size_t index) const;

  int64_t length;
  std::vector<int> axes;  // For each argument, or -1.
};

// Copies as much of the start of `axis` as both tensors have.
void copy_start(const Tensor& from, const Tensor& to, int axis);

}  // namespace dunnock
