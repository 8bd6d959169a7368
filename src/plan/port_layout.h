// Finds the ports of a draft: one arena for each kind of device memory, and a buffer for all that cannot lie in one.
#pragma once

#include <optional>

#include "plan/aliases.h"
#include "plan/draft.h"
#include "plan/edges.h"

namespace dunnock {

class PortLayout {
 public:
  PortLayout(Draft& draft, const Edges& edges, const Aliases& aliases, const Nodes& order);

  // The slot of a value with memory of its own, if that is a port. `holder` is the output that it is computed into, if
  // any. `end` is its place among the inputs or the outputs.
  std::optional<Slot> home_of(Value owner, const Node* holder, int end, WeightStore& store);
  // Once all steps are there: merges the inner tensors of each kind into its arena.
  void pack(bool share_memory);

 private:
  Draft& draft_;
  const Edges& edges_;
  std::unordered_set<Value, ValueHash> exported_;
  std::vector<int> inner_;  // Ports.
};

}  // namespace dunnock
