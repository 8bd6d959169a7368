// Lowers the graphs of a TFLite file, and follows its variables through them.
#pragma once

#include <map>

#include "formats/lowering.h"
#include "formats/tflite/file.h"

namespace dunnock::tflite {

// The container and the name that a VAR_HANDLE gives.
std::pair<std::string_view, std::string_view> resource_name(const schema::Operator& op);

// Numbers the variables of a file: its variable tensors, and the resources that it names.
struct VariableTable {
  explicit VariableTable(const File& file);

  std::map<const FileTensor*, int> tensors;
  std::map<std::pair<std::string_view, std::string_view>, int> resources;
  // Zeros for a tensor. A resource is empty until it is assigned.
  Types initial_types;
};

// The operators that the wanted tensors or the variables depend on, in the order of the file.
std::vector<const FileOperator*> needed_operators(const FileGraph& graph, const std::vector<int>& wanted);

class Translator {
 public:
  Translator(const File& file, const VariableTable& table, Values variables)
      : file_(file), table_(table), variables_(std::move(variables)) {}

  // `inputs` are the indices of the tensors that the arguments stand for.
  Values lower(Lowering& lowering, const FileGraph& graph, const std::vector<int>& inputs, const Values& arguments,
               const std::vector<int>& wanted);
  // A whole graph, such as a branch.
  Values call(Lowering& lowering, int graph, const Values& arguments);

  // A body that touches a variable is spelled out in its parent, so these throw CannotNest in a nested Lowering.
  Value& variable(const Lowering& lowering, int64_t number);
  Value& variable(const Lowering& lowering, const FileTensor& tensor) {
    return variable(lowering, table_.tensors.at(&tensor));
  }
  const Values& variables() const { return variables_; }
  const File& file() const { return file_; }
  const VariableTable& table() const { return table_; }

 private:
  const File& file_;
  const VariableTable& table_;
  Values variables_;
};

}  // namespace dunnock::tflite
