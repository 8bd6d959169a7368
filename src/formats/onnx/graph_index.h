// What lowering needs to look up in an ONNX file: who gives each tensor, and in what order nodes can run.
#pragma once

#include <memory_resource>
#include <mutex>
#include <unordered_map>

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

struct Operator;

// Tensors are numbered, so that lowering for a new shape looks up no name. -1 marks one that is left out.
struct GraphIndex {
  struct TensorEntry {
    std::string_view name;
    int producer = -1;
    const TensorProto* initializer = nullptr;
  };

  struct NodeEntry {
    const NodeProto* proto;
    std::vector<int> reads;  // Its inputs, and then what its graphs take from around them.
    std::vector<int> outputs;
    const Operator* known = nullptr;
    const FunctionProto* function = nullptr;  // The model's own function that it calls.
  };

  // -1 if the graph does not mention the name.
  int find(std::string_view name) const;
  // The nodes that `wanted` depends on, each after those that it reads, whatever their order in the file.
  std::vector<const NodeEntry*> needed_nodes(const std::vector<int>& wanted) const;

  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<std::string_view, int> numbers{&arena};
  std::vector<TensorEntry> tensors;
  std::vector<NodeEntry> nodes;
  std::vector<int> inputs;
  std::vector<int> outputs;

 private:
  std::vector<const NodeEntry*> find_needed(const std::vector<int>& wanted) const;

  mutable std::mutex mutex_;
  mutable std::vector<const NodeEntry*> for_outputs_;  // Each new shape asks for these again.
};

class ModelIndex {
 public:
  // With `merges_repeats`, the readers of a repeated node read the first of its kind, so that only that one is lowered.
  explicit ModelIndex(const ModelProto& model, bool merges_repeats = true);

  const GraphIndex& of(const GraphProto& graph) const { return graphs_.at(&graph); }
  bool draws_random_numbers() const { return draws_random_numbers_; }

 private:
  // Returns the names that the graph takes from around it.
  std::vector<std::string_view> add(const GraphProto& graph);

  std::unordered_map<const GraphProto*, GraphIndex> graphs_;
  std::map<std::array<std::string_view, 3>, const FunctionProto*> functions_;
  bool merges_repeats_;
  bool draws_random_numbers_ = false;
};

}  // namespace dunnock::onnx
