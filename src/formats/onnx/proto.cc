#include "formats/onnx/proto.h"

#include <memory_resource>

#include "core/check.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/wire.h"

// The field numbers are those of onnx.proto.
namespace dunnock::onnx {
namespace {

constexpr const char* kDamagedFile = "the ONNX file is cut short or damaged; download or export it again";

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

void add_dimension(std::string_view bytes, TensorInfo& info) {
  int64_t size = -1;
  for (Message message(bytes); const uint32_t field = message.next();) {
    if (field == 1) {
      size = std::max<int64_t>(message.integer(), -1);
    } else if (field == 2) {
      info.dimension_names.resize(info.shape.size());
      info.dimension_names.emplace_back(message.bytes());
    } else {
      message.skip();
    }
  }
  info.shape.push_back(size);
}

void parse_tensor_type(std::string_view bytes, ValueInfoProto& value) {
  for (Message message(bytes); const uint32_t field = message.next();) {
    if (field == 1) {
      const int64_t element_type = message.integer();
      const std::optional<DType> dtype = find_dtype(element_type);
      value.info.dtype = dtype.value_or(DType::f32);
      value.problem = dtype ? "" : unsupported_type(element_type);
    } else if (field == 2) {
      value.info.has_shape = true;
      for (Message shape(message.bytes()); shape.next() != 0;) add_dimension(shape.bytes(), value.info);
    } else {
      message.skip();
    }
  }
}

void parse_type(std::string_view bytes, ValueInfoProto& value) {
  for (Message message(bytes); const uint32_t field = message.next();) {
    const std::string_view content = message.bytes();
    if (field == 1) parse_tensor_type(content, value);
    if (field == 4) value.problem = "sequences are out of scope";
    if (field == 5) value.problem = "maps are out of scope";
    if (field == 8) value.problem = "sparse inputs and outputs are not supported";
    if (field == 9) value.problem = "optional values are out of scope";
  }
}

ValueInfoProto parse_value_info(std::string_view bytes) {
  ValueInfoProto value;
  value.info.has_shape = false;
  value.encoded = bytes;
  for (Message message(bytes); const uint32_t field = message.next();) {
    switch (field) {
      case 1: value.info.name = message.bytes(); break;
      case 2: parse_type(message.bytes(), value); break;
      default: message.skip();
    }
  }
  return value;
}

void parse_opset(std::string_view bytes, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for (Message message(bytes); const uint32_t field = message.next();) {
    switch (field) {
      case 1: domain = canonical_domain(message.bytes()); break;
      case 2: version = message.integer(); break;
      default: message.skip();
    }
  }
  opsets[domain] = version;
}

class Parser {
 public:
  Parser(const FileBytes& file, const std::optional<std::filesystem::path>& path)
      : tensors_(file, path), trail_(file) {}

  ModelProto model(std::string_view bytes) {
    ModelProto result;
    bool has_graph = false;
    for (Message message(bytes); const uint32_t field = message.next();) {
      has_graph |= field == 7;
      switch (field) {
        case 1: result.ir_version = message.integer(); break;
        case 4:
        case 6:
        case 14: result.kept_fields.emplace_back(field, message.bytes()); break;
        case 7: result.graph = graph(message.bytes(), 0); break;
        case 8: parse_opset(message.bytes(), result.opsets); break;
        case 25:
          result.functions.push_back(function(result.kept_fields.emplace_back(field, message.bytes()).second));
          break;
        default: message.skip();
      }
    }
    require(has_graph, "not an ONNX or TFLite model: it holds no graph");
    require(!result.opsets.empty(), "the file is cut short or damaged: it names no operator set");
    result.owners = {names_};
    result.file_bytes = std::ssize(bytes) + tensors_.external_bytes();
    result.external_identity = tensors_.external_identity();
    result.external_paths = std::move(tensors_.external_paths);
    return result;
  }

 private:
  GraphProto graph(std::string_view bytes, int depth) {
    if (depth > limits::kNesting) unsupported("graphs are nested deeper than the limit of {}", limits::kNesting);
    GraphProto result;
    for (Message message(bytes); const uint32_t field = message.next();) {
      switch (field) {
        case 1: result.nodes.push_back(node(message.bytes(), depth)); break;
        case 2: result.name = message.bytes(); break;
        case 5: result.initializers.push_back(tensor(message.bytes())); break;
        case 11: result.inputs.push_back(parse_value_info(message.bytes())); break;
        case 12: result.outputs.push_back(parse_value_info(message.bytes())); break;
        case 13: result.value_infos.push_back(message.bytes()); break;
        case 15: result.initializers.push_back(tensors_.read_sparse(message.bytes())); break;
        default: message.skip();
      }
    }
    return result;
  }

  FunctionProto function(std::string_view bytes) {
    FunctionProto result;
    for (Message message(bytes); const uint32_t field = message.next();) {
      switch (field) {
        case 1: result.signature.op_type = message.bytes(); break;
        case 4: result.body.inputs.push_back({{std::string(message.bytes())}}); break;
        case 5: result.body.outputs.push_back({{std::string(message.bytes())}}); break;
        case 7: result.body.nodes.push_back(node(message.bytes(), 0)); break;
        case 9: parse_opset(message.bytes(), result.opsets); break;
        case 10: result.signature.domain = canonical_domain(message.bytes()); break;
        case 11: result.signature.attributes.push_back(attribute(message.bytes(), 0)); break;
        case 13: result.signature.overload = message.bytes(); break;
        default: message.skip();
      }
    }
    return result;
  }

  NodeProto node(std::string_view bytes, int depth) {
    NodeProto result;
    size_t counts[6] = {};
    for (Message message(bytes); const uint32_t field = message.next(); message.skip()) ++counts[field < 6 ? field : 0];
    result.inputs.reserve(counts[1]);
    result.attributes.reserve(counts[5]);
    for (Message message(bytes); const uint32_t field = message.next();) {
      switch (field) {
        case 1: result.inputs.push_back(kept(message.bytes())); break;
        case 2: result.outputs.push_back(kept(message.bytes())); break;
        case 3: result.name = kept(message.bytes()); break;
        case 4: result.op_type = kept(message.bytes()); break;
        case 5: result.attributes.push_back(attribute(message.bytes(), depth)); break;
        case 7: result.domain = kept(canonical_domain(message.bytes())); break;
        case 8: result.overload = message.bytes(); break;
        default: message.skip();
      }
    }
    if (result.name.empty() && !result.outputs.empty()) result.name = result.outputs[0];
    return result;
  }

  AttributeProto attribute(std::string_view bytes, int depth) {
    AttributeProto result;
    int64_t type = 0;
    for (Message message(bytes); const uint32_t field = message.next();) {
      switch (field) {
        case 1: result.name = kept(message.bytes()); break;
        case 2:
        case 7: message.append(result.floats); break;
        case 3:
        case 8: message.append(result.ints); break;
        case 4:
        case 9: result.strings.push_back(kept(message.bytes())); break;
        case 5: result.tensor = tensor(message.bytes()); break;
        case 6: result.graph = std::make_shared<GraphProto>(graph(message.bytes(), depth + 1)); break;
        case 22: result.tensor = tensors_.read_sparse(message.bytes()); break;
        case 20: type = message.integer(); break;
        case 21: result.refers_to = message.bytes(); break;
        default: message.skip();
      }
    }
    result.type = static_cast<AttributeType>(type > 0 && type <= 8 ? type : 0);
    // Proto3 writers leave out a value of zero.
    if (type == 1) result.floats.resize(1);
    if (type == 2) result.ints.resize(1);
    if (type == 3) result.strings.resize(1);
    return result;
  }

  TensorProto tensor(std::string_view bytes) {
    trail_.reach(bytes.data());
    TensorProto result = tensors_.read(bytes);
    result.name = kept(result.name);
    return result;
  }

  // Names lie between the weights, so reading them in place would keep pages from all over the file.
  std::string_view kept(std::string_view name) {
    auto* copy = static_cast<char*>(names_->allocate(name.size() + 1, 1));
    return {copy, name.copy(copy, name.size())};
  }

  TensorReader tensors_;
  FileTrail trail_;
  std::shared_ptr<std::pmr::memory_resource> names_ = std::make_shared<std::pmr::monotonic_buffer_resource>();
};

}  // namespace

ModelProto parse_model(const FileBytes& file, const std::optional<std::filesystem::path>& path) {
  try {
    ModelProto model = Parser(file, path).model(file.view());
    model.owners.push_back(file.owner());
    return model;
  } catch (const protozero::exception&) {
    // Every writer starts with field 1, the IR version.
    require(file.view().starts_with('\x08'), "not an ONNX or TFLite model");
    fail(kDamagedFile);
  }
}

std::optional<TensorInfo> find_value_info(const GraphProto& graph, std::string_view name) try {
  for (const std::string_view encoded : graph.value_infos) {
    if (ValueInfoProto value = parse_value_info(encoded); value.info.name == name) return std::move(value.info);
  }
  return std::nullopt;
} catch (const protozero::exception&) {
  fail(kDamagedFile);
}

}  // namespace dunnock::onnx
