// The state of turning a model into a graph, for one set of input shapes.
#pragma once

#include "graph/origins.h"

namespace dunnock {

class Lowering {
 public:
  explicit Lowering(Graph& graph) : graph_(graph), label_(graph) {}

  Graph& graph() const { return graph_; }
  // Names the file's node that is being lowered.
  void set_origin(std::string_view name) { label_.set(name); }

  // The content of a value that decides a shape.
  Tensor known(Value value);
  std::vector<int64_t> known_integers(Value value);
  std::vector<double> known_numbers(Value value);
  Dims known_dims(Value value) { return Dims(known_integers(value)); }
  // These two require one element.
  int64_t known_integer(Value value);
  double known_number(Value value);

 private:
  Graph& graph_;
  OriginLabel label_;
};

// start, start + step, ... up to but not including `limit`, in the type of `start`.
Value arange(Lowering& lowering, Value start, Value limit, Value step);

}  // namespace dunnock
