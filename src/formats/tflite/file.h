// A verified TFLite file, with every index checked and its tensors turned into our types.
#pragma once

#include "dunnock/model.h"
#include "graph/constant.h"
#include "schema_generated.h"

namespace dunnock::tflite {

struct FileTensor {
  TensorInfo info;
  Shape stored_shape;    // With the sizes that the converter used for open dimensions.
  ConstantPtr constant;  // Null if the tensor is computed or is an input.
  std::string problem;   // Why we cannot hold it, if we cannot.
};

struct FileOperator {
  std::string_view type;    // The built-in or custom name.
  std::string_view name;    // TFLite names only tensors, so this is the name of its first output.
  std::vector<int> inputs;  // -1 marks one that is left out.
  std::vector<int> outputs;
  const schema::Operator* stored = nullptr;
};

struct FileGraph {
  std::vector<FileTensor> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<FileOperator> operators;
};

// The result points into `file`. The main graph comes first.
std::vector<FileGraph> read_graphs(const FileBytes& file);

Dims to_dims(const flatbuffers::Vector<int32_t>* list);

}  // namespace dunnock::tflite
