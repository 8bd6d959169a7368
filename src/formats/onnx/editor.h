// Changes a copy of a parsed ONNX model, or builds a new one.
#pragma once

#include <deque>
#include <unordered_set>

#include "formats/onnx/attributes.h"

namespace dunnock::onnx {

// The value of a tensor that depends neither on an input nor on chance, or null.
ConstantPtr static_value(const ModelProto& model, std::string_view name);

class Editor {
 public:
  explicit Editor(ModelProto start);

  // A copy of the characters that lives as long as the model.
  std::string_view keep(std::string_view characters) { return strings_->emplace_back(characters); }
  // `stem`, with a number added if any graph has a tensor of that name.
  std::string_view fresh(std::string_view stem);

  // These add an initializer to the main graph, and return its name. With `bits`, it holds packed codes.
  std::string_view constant(std::string_view stem, const ConstantPtr& value, int bits = 0);
  std::string_view constant(std::string_view stem, const Tensor& value) { return constant(stem, Constant::of(value)); }
  std::string_view integers(std::span<const int64_t> values);

  // Appends a node with one fresh output, and returns that output's name.
  std::string_view add(std::vector<NodeProto>& nodes, std::string_view op_type, Names inputs, std::string_view stem,
                       Attributes attributes = {});

  // Sorts the main graph's nodes, and drops what no output depends on.
  void tidy();

  ModelProto model;

 private:
  void note_names(const GraphProto& graph);

  std::shared_ptr<std::deque<std::string>> strings_ = std::make_shared<std::deque<std::string>>();
  std::unordered_set<std::string_view> taken_;
};

}  // namespace dunnock::onnx
