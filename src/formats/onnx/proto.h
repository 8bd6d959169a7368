// The parts of an ONNX file that we use, as plain structs that point into the file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "dunnock/model.h"
#include "graph/constant.h"

namespace dunnock::onnx {

struct TensorProto {
  // Null if there is neither.
  const ConstantPtr& codes_or_constant() const { return codes ? codes : constant; }

  std::string_view name;
  ConstantPtr constant;  // Null if the element type is one that we lack.
  int64_t element_type = 0;
  // Integers of fewer than 8 bits, each widened to a byte. Only DequantizeLinear may read them.
  ConstantPtr codes = nullptr;
  int bits = 0;
};

struct GraphProto;

// The numbers are those of AttributeProto.AttributeType.
enum class AttributeType : uint8_t { undefined, real, integer, string, tensor, graph, floats, ints, strings };

struct AttributeProto {
  std::string_view name;
  AttributeType type = AttributeType::undefined;
  std::string_view refers_to;  // In a function's body: the attribute of the calling node that gives the value.
  // A single value is held as a list of one.
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string_view> strings;
  std::optional<TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  std::string_view name;  // For a node with none, that of its first output.
  std::string_view op_type;
  std::string_view domain;  // Empty for the default domain.
  std::string_view overload;
  std::vector<std::string_view> inputs;  // An empty name marks an input or output that is left out.
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  TensorInfo info;
  std::string problem;            // Why we cannot hold a value of this type, if we cannot.
  std::string_view encoded = {};  // As the file has it, with the names of its open dimensions.
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<std::string_view> value_infos;  // Encoded, since few are ever asked for.
  std::string_view name;
};

using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  NodeProto signature;  // Its type, domain and overload, and the defaults of its attributes.
  GraphProto body;
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  GraphProto graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
  // What a writer copies as it is, by field: the description, the metadata and the functions.
  std::vector<std::pair<uint32_t, std::string_view>> kept_fields;
  std::vector<std::shared_ptr<const void>> owners;  // Of the characters.
  int64_t file_bytes = 0;                           // With the external data.
  Digest external_identity;
  std::vector<std::filesystem::path> external_paths;
  Digest family = Digest::unique();  // See ModelFiles. Edited copies keep it.
};

// External data is looked for beside `path`.
ModelProto parse_model(const FileBytes& file, const std::optional<std::filesystem::path>& path);

// What a graph declares about an inner tensor.
std::optional<TensorInfo> find_value_info(const GraphProto& graph, std::string_view name);

// For a TensorProto.DataType. Nothing if we lack the type.
std::optional<DType> find_dtype(int64_t element_type);
// The same, but throws with the type's name.
DType dtype_for(int64_t element_type);
// The reverse. With `bits`, for packed codes that unpack to this type.
int64_t element_type_for(DType dtype, int bits = 0);
// "the element type string is not supported".
std::string unsupported_type(int64_t element_type);

}  // namespace dunnock::onnx
