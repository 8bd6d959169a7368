// Changes a copy of a parsed ONNX model, or builds a new one.
#pragma once

#include <deque>
#include <unordered_set>

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

using Names = std::vector<std::string_view>;
using Attributes = std::vector<AttributeProto>;

AttributeProto int_attribute(std::string_view name, int64_t value);
AttributeProto ints_attribute(std::string_view name, std::span<const int64_t> values);
AttributeProto float_attribute(std::string_view name, float value);
AttributeProto string_attribute(std::string_view name, std::string_view value);

const AttributeProto* find_attribute(const NodeProto& node, std::string_view name);
int64_t int_attribute_or(const NodeProto& node, std::string_view name, int64_t fallback);
float float_attribute_or(const NodeProto& node, std::string_view name, float fallback);
std::string_view string_attribute_or(const NodeProto& node, std::string_view name, std::string_view fallback);
// Only in the default domain.
bool is_one_of(const NodeProto& node, std::span<const std::string_view> op_types);

// The node's inputs, and all that its graphs mention.
Names names_read_by(const NodeProto& node);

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
