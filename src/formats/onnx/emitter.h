// What the ONNX form of one primitive is written with.
#pragma once

#include "formats/onnx/editor.h"
#include "graph/graph.h"

namespace dunnock::onnx {

class Emitter {
 public:
  // `inputs` name the node's inputs, and new tensors are named after `stem`.
  Emitter(Editor& editor, const Node& node, Names inputs, std::string_view stem)
      : editor(editor), node(node), inputs(std::move(inputs)), stem_(stem) {}

  std::string_view add(std::string_view op_type, Names operands, Attributes attributes = {}) const {
    return editor.add(editor.model.graph.nodes, op_type, std::move(operands), stem_, std::move(attributes));
  }
  // On the node's own inputs.
  std::string_view apply(std::string_view op_type, Attributes attributes = {}) const {
    return add(op_type, inputs, std::move(attributes));
  }
  std::string_view list(std::span<const int64_t> values) const { return editor.integers(values); }
  // A scalar of the type of the node's first input.
  std::string_view number(double value) const;

  Editor& editor;
  const Node& node;
  Names inputs;

 private:
  std::string_view stem_;
};

// Each returns the name of the result, or an empty one if the node is not of its family or has no ONNX form.
std::string_view emit_elementwise(const Emitter& out);
std::string_view emit_movement(const Emitter& out);
std::string_view emit_layer(const Emitter& out);
std::string_view emit_quantization(const Emitter& out);

// True if the composite is written as it is. Others are decomposed first.
bool writes_composite(const Node& node);

}  // namespace dunnock::onnx
