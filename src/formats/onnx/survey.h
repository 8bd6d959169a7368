// What one run shows about the main graph of an ONNX model, and who reads each tensor.
#pragma once

#include <unordered_map>

#include "formats/onnx/qdq.h"

namespace dunnock::onnx {

class Survey {
 public:
  // Looks at the operands of the nodes that `is_of_interest`. The model's nodes are in order.
  Survey(const ModelProto& model, const ProtoProbe& probe, bool (*is_of_interest)(const NodeProto&));

  // -1 if it was not looked at.
  int rank_of(std::string_view name) const;
  const Shape& shape_of(std::string_view name) const { return types_.at(name).shape; }
  // fp32 if it was not looked at.
  DType dtype_of(std::string_view name) const;
  // What a short fp32 vector held in the run, such as the scales of a resize. Empty for any other tensor.
  std::vector<double> numbers_in(std::string_view name) const;
  // True for an fp32 tensor that depends on the model's inputs.
  bool is_activation(std::string_view name) const;
  bool is_static(std::string_view name) const { return !computed_.contains(name); }
  // Null unless it is an fp32 tensor that does not depend on them.
  ConstantPtr weights(std::string_view name) const;
  void add_weights(std::string_view name, const ConstantPtr& value) { weights_[name] = value; }

 private:
  std::unordered_set<std::string_view> computed_;
  std::unordered_map<std::string_view, TensorType> types_;
  std::unordered_map<std::string_view, ConstantPtr> weights_;
  std::unordered_map<std::string_view, Tensor> short_vectors_;
};

class Readers {
 public:
  explicit Readers(const GraphProto& graph);
  // The position of the one node that reads a tensor, if it is not an output either.
  std::optional<size_t> sole(std::string_view name) const;

 private:
  std::unordered_map<std::string_view, std::optional<size_t>> readers_;
};

// Folds the batch norms, and the constant factors and addends for each channel, that follow convolutions.
void fold_into_convolutions(Editor& editor, Survey& survey);

}  // namespace dunnock::onnx
