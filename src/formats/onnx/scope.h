// Lowers one graph: the model's own, a branch, the body of a loop, or the body of a function.
#pragma once

#include "formats/lowering.h"
#include "formats/onnx/graph_index.h"

namespace dunnock::onnx {

class Scope {
 public:
  // What a graph shares with the graphs nested in it.
  struct Setting {
    const ModelIndex& model;
    const Opsets& opsets;
    Value run_number;                                // Absent unless the model draws random numbers.
    std::span<const AttributeProto> arguments = {};  // Of the function being lowered.
  };

  // `outer` is the scope whose names this one can see, or null.
  Scope(const Setting& setting, const GraphProto& graph, Lowering& lowering, Scope* outer = nullptr)
      : setting_(setting),
        index_(setting.model.of(graph)),
        lowering_(lowering),
        outer_(outer),
        values_(index_.tensors.size()) {}

  // `tensor` is a number of the graph's index.
  void bind(int tensor, Value value);
  Values lower(const std::vector<int>& wanted);
  // These two go a node at a time.
  Value value_of(int tensor);
  void lower_node(const GraphIndex::NodeEntry& entry, const NodeProto& node);
  Values lower_nested(const GraphProto& graph, Lowering& lowering, const Values& arguments);

  Lowering& lowering() const { return lowering_; }
  Value run_number() const { return setting_.run_number; }
  int64_t opset(std::string_view domain) const;
  // Null if the tensor is not stored in the file.
  const TensorProto* initializer(std::string_view name) const;

 private:
  NodeProto with_arguments(NodeProto node) const;
  Values call(const FunctionProto& function, const NodeProto& node, const Values& operands) const;

  Setting setting_;
  const GraphIndex& index_;
  Lowering& lowering_;
  Scope* outer_;
  std::vector<std::optional<Value>> values_;  // An input that a caller leaves out is bound, but absent.
};

}  // namespace dunnock::onnx
