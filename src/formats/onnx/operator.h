// What the lowering of one ONNX operator sees, and the table that lists them.
#pragma once

#include "core/check.h"
#include "formats/lowering.h"
#include "formats/onnx/proto.h"
#include "formats/operator_function.h"

namespace dunnock::onnx {

class Scope;

// One node of the file, with its inputs lowered.
class Call {
 public:
  Call(Scope& scope, const NodeProto& node, Values inputs);

  Lowering& lowering() const { return lowering_; }
  Graph& graph() const { return lowering_.graph(); }
  int64_t opset() const { return opset_; }

  const Values& inputs() const { return inputs_; }
  // Throws if the input is left out.
  Value input(size_t index) const;
  // Absent if the input is left out.
  Value optional(size_t index) const { return index < inputs_.size() ? inputs_[index] : Value(); }
  // For an input that was stored as integers of fewer than 8 bits, that number. Otherwise 8.
  int stored_bits(size_t index) const;
  std::string_view op_type() const { return node_.op_type; }
  size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(size_t index) const { return index < output_count() && !node_.outputs[index].empty(); }

  const AttributeProto* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  // Each throws if the attribute is missing and there is no fallback.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  float real(std::string_view name, std::optional<float> fallback = std::nullopt) const;
  std::string_view string(std::string_view name, std::optional<std::string_view> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  // Empty if missing.
  Dims dims(std::string_view name) const;
  // The position of a string attribute's value among `options`, the first of which is its default.
  int choice(std::string_view name, std::initializer_list<std::string_view> options) const;
  // A list that is an attribute in old opsets and an input in new ones. Empty if missing.
  std::vector<int64_t> list(std::string_view attribute, size_t input) const;

  // Lowers the graph in an attribute, in this node's Lowering or in one nested in it.
  Values lower_graph(std::string_view attribute, Lowering& lowering, const Values& arguments) const;
  // Lowers an operator of the default domain, with this node's attributes.
  Values lower_as(std::string_view op_type, Values inputs) const;

  // Lowers the node as the operator of a plug-in.
  Values lower_custom() const;

  // Uniform on [0, 1), or standard normal. Each run gives new numbers.
  Value random(const Shape& shape, bool is_normal) const;

 private:
  Scope& scope_;
  Lowering& lowering_;
  const NodeProto& node_;
  Values inputs_;
  int64_t opset_;
};

struct Operator {
  std::string_view name;  // With its domain and a dot in front, outside the default domain.
  OperatorFunction<Call> lower;
  // The attributes that it knows, with spaces between. A node with another one is refused, not guessed at.
  std::string_view attributes = {};
};

using Operators = std::vector<Operator>;

Operators math_operators();
Operators shape_operators();
Operators reduction_operators();
Operators layer_operators();
Operators window_operators();
Operators resize_operators();
Operators indexing_operators();
Operators control_flow_operators();
Operators recurrent_operators();
Operators attention_operators();
Operators signal_operators();
Operators detection_operators();
Operators loss_operators();
Operators random_operators();
Operators quantization_operators();
Operators packing_operators();
Operators fused_operators();
Operators quantized_fused_operators();
// All of them.
const Operators& operators();

// A convolution of channels-first tensors, with the attributes of Conv.
Value convolve(const Call& n, Value image, Value filters, Value bias);

// Null if there is none.
const Operator* find_operator(const NodeProto& node);
bool is_random(const NodeProto& node);
// Why we cannot lower this node, or an empty string.
std::string node_problem(const NodeProto& node);

}  // namespace dunnock::onnx
