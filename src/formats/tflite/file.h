// A verified TFLite file, with every index checked and its tensors turned into our types.
#pragma once

#include "dunnock/model.h"
#include "graph/constant.h"
#include "schema_generated.h"

namespace dunnock::tflite {

// The scales and zero points of a quantised tensor: one of each, or one for each index of an axis.
struct Coding {
  Tensor scales() const;
  Tensor zeros(DType dtype) const;

  const schema::QuantizationParameters* stored;
  int axis = 0;
  int bits = 8;
};

struct FileTensor {
  TensorInfo info;
  Shape stored_shape;    // With the sizes that the converter used for open dimensions.
  ConstantPtr constant;  // Null if the tensor is computed or is an input.
  std::optional<Coding> coding;
  bool is_variable = false;
  bool is_complex = false;  // Held as uint64, so that it can be moved like any other tensor.
  std::string problem;      // Why we cannot hold it, if we cannot.
};

struct FileOperator {
  std::string_view type;    // The built-in or custom name.
  std::string_view name;    // TFLite names only tensors, so this is the name of its first output.
  std::vector<int> inputs;  // -1 marks one that is left out.
  std::vector<int> outputs;
  std::vector<int> intermediates;  // They carry the scales of values inside the operator.
  const schema::Operator* stored = nullptr;
};

struct FileGraph {
  std::vector<FileTensor> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<FileOperator> operators;
};

// An entry point, with its own names for some tensors of a graph.
struct Signature {
  using Named = std::vector<std::pair<std::string, int>>;

  std::string key;
  int graph;
  Named inputs;
  Named outputs;
};

struct File {
  explicit File(const FileBytes& bytes);

  // Throws if there is none.
  const FileGraph& graph(int index) const;

  FileBytes bytes;
  std::vector<FileGraph> graphs;  // The main one comes first.
  std::vector<Signature> signatures;
};

std::string_view view_of(const flatbuffers::String* string);
Dims to_dims(const flatbuffers::Vector<int32_t>* list);

}  // namespace dunnock::tflite
