// Decides which values live inside others, so that views, concatenations and outputs need no copy.
#pragma once

#include "plan/partition.h"

namespace dunnock {

// Where a value lies within the memory of a value that has its own.
struct Alias {
  Value owner;
  int64_t offset = 0;  // In bytes.
  int64_t pitch = 0;   // Elements from one run of the last axis to the next.
};

class Aliases {
 public:
  // With `enabled` false, each value has its own memory.
  Aliases(const Nodes& order, const std::vector<Placement>& placements, bool enabled);

  Alias locate(Value value) const;
  // True if the node has nothing left to do.
  bool is_free(const Node& node) const { return nodes_[node.id()].is_free; }
  // The output node whose buffer `owner` is computed into, or null.
  const Node* output_holding(Value owner) const { return info(owner).output; }

 private:
  struct ValueInfo {
    Value parent;  // Absent if it has its own memory.
    int64_t offset = 0;
    bool takes_parent_pitch = false;
    bool readers_accept_pitch = false;
    const Node* output = nullptr;
  };
  struct NodeInfo {
    std::vector<ValueInfo> results;
    bool is_free = false;
  };

  ValueInfo& info(Value value) { return nodes_[value.producer().id()].results[value.index()]; }
  const ValueInfo& info(Value value) const { return nodes_[value.producer().id()].results[value.index()]; }

  bool accepts_pitch(Use use) const;
  void alias_view(const Node& node);
  void place_original(const Node& scatter);
  void place_parts(const Node& concat);
  Value movable_source(Value value, bool needs_pitch) const;

  const std::vector<Placement>& placements_;
  std::vector<NodeInfo> nodes_;
};

}  // namespace dunnock
