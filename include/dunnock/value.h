// A handle on one tensor inside a graph.
#pragma once

#include <vector>

#include "dunnock/tensor.h"

namespace dunnock {
class Graph;
class Node;
}  // namespace dunnock

#pragma GCC visibility push(default)
namespace dunnock {

// Cheap to copy, and valid as long as its graph. A default Value is "absent" and converts to false.
class Value {
 public:
  Value() = default;
  Value(Node* producer, int index) : producer_(producer), index_(index) {}

  explicit operator bool() const { return producer_ != nullptr; }
  bool operator==(const Value&) const = default;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return shape().size(); }
  int64_t elements() const { return type().elements(); }
  // The size of an axis; negative axes count from the end.
  int64_t dim(int64_t axis) const;

  Node& producer() const;
  int index() const { return index_; }
  Graph& graph() const;

 private:
  Node* producer_ = nullptr;
  int index_ = 0;
};

using Values = std::vector<Value>;

}  // namespace dunnock
#pragma GCC visibility pop
