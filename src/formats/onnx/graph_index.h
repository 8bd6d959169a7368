// What lowering needs to look up in an ONNX file: who gives each tensor, and in what order nodes can run.
#pragma once

#include <unordered_map>

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

struct GraphIndex {
  using Names = std::vector<std::string_view>;

  // The nodes that `wanted` depends on, each after those that it reads, whatever their order in the file.
  std::vector<const NodeProto*> needed_nodes(const Names& wanted) const;
  // A node's inputs, and the names that its graphs take from around them.
  const Names& reads(const NodeProto& node) const { return node_reads[&node - graph->nodes.data()]; }

  const GraphProto* graph;
  std::unordered_map<std::string_view, const TensorProto*> initializers;
  std::unordered_map<std::string_view, const NodeProto*> producers;
  std::vector<Names> node_reads;
  Names outputs;
};

class ModelIndex {
 public:
  explicit ModelIndex(const ModelProto& model);

  const GraphIndex& of(const GraphProto& graph) const { return graphs_.at(&graph); }
  // The model's own function that a node calls, or null.
  const FunctionProto* function_for(const NodeProto& node) const;
  bool draws_random_numbers() const { return draws_random_numbers_; }

 private:
  // Returns the names that the graph takes from around it.
  GraphIndex::Names add(const GraphProto& graph);

  std::unordered_map<const GraphProto*, GraphIndex> graphs_;
  std::map<std::array<std::string_view, 3>, const FunctionProto*> functions_;
  bool draws_random_numbers_ = false;
};

}  // namespace dunnock::onnx
