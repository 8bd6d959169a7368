#include "formats/onnx/writer.h"

#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "core/check.h"
#include "core/integer.h"
#include "core/write_file.h"
#include "formats/sub_byte.h"

// The field numbers are those of onnx.proto.
namespace dunnock::onnx {
namespace {

// Protobuf cannot hold a larger message.
constexpr int64_t kMaxFileBytes = (int64_t{1} << 31) - 1;

using Writer = protozero::pbf_writer;

// Smaller tensors stay in the model's own file, where shape inference can read them.
constexpr int64_t kMinExternalBytes = 1024;

void add_text(Writer& message, uint32_t field, std::string_view characters) {
  message.add_string(field, characters.data(), characters.size());
}

// A message in pieces, so that weights are computed one at a time, as they are written.
class Pieces {
 public:
  // Appends the fields that `write` adds to a Writer.
  template <class Write>
  void add(Write write) {
    std::string bytes;
    Writer message(bytes);
    write(message);
    add_encoded(std::move(bytes));
  }

  void add_encoded(std::string bytes) {
    size_ += std::ssize(bytes);
    pieces_.push_back({std::move(bytes)});
  }

  void add_elements(const ConstantPtr& constant) {
    size_ += constant->type().bytes();
    pieces_.push_back({{}, constant});
  }

  void nest(uint32_t field, const Pieces& inner) {
    std::string head;
    protozero::add_varint_to_buffer(&head,
                                    field << 3 | static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&head, inner.size_);
    add_encoded(std::move(head));
    pieces_.append_range(inner.pieces_);
    size_ += inner.size_;
  }

  int64_t size() const { return size_; }
  FileContent as_file(const std::filesystem::path& path) const {
    return {path, [this](const Sink& sink) {
              for (const Piece& piece : pieces_) piece.elements ? piece.elements->stream(sink) : sink(piece.bytes);
            }};
  }

 private:
  struct Piece {
    std::string bytes;
    ConstantPtr elements = nullptr;
  };

  std::vector<Piece> pieces_;
  int64_t size_ = 0;
};

void add_value_info(Writer& graph, uint32_t field, const ValueInfoProto& value) {
  if (!value.encoded.empty()) return add_text(graph, field, value.encoded);
  Writer info(graph, field);
  add_text(info, 1, value.info.name);
  std::string shape;
  Writer dimensions(shape);
  for (int axis = 0; axis < value.info.shape.size(); ++axis) {
    const int64_t size = value.info.shape[axis];
    std::string name = axis < std::ssize(value.info.dimension_names) ? value.info.dimension_names[axis] : "";
    if (name.empty()) name = axis == 0 ? "batch" : text("{}_{}", value.info.name, axis);
    size >= 0 ? Writer(dimensions, 1).add_int64(1, size) : Writer(dimensions, 1).add_string(2, name);
  }
  Writer type(info, 2);
  Writer tensor(type, 1);
  tensor.add_int64(1, element_type_for(value.info.dtype));
  if (value.info.has_shape) add_text(tensor, 2, shape);
}

// Early files give an attribute no type.
AttributeType type_of(const AttributeProto& attribute) {
  if (attribute.type != AttributeType::undefined) return attribute.type;
  if (!attribute.floats.empty()) return attribute.floats.size() > 1 ? AttributeType::floats : AttributeType::real;
  if (!attribute.strings.empty()) return attribute.strings.size() > 1 ? AttributeType::strings : AttributeType::string;
  return attribute.ints.size() == 1 ? AttributeType::integer : AttributeType::ints;
}

class Encoder {
 public:
  // With a `location`, large tensors go to `external`.
  explicit Encoder(std::string location = {}) : location_(std::move(location)) {}

  Pieces model(const ModelProto& proto) {
    Pieces result;
    result.add([&](Writer& message) {
      message.add_int64(1, proto.ir_version);
      add_text(message, 2, "dunnock");
      add_text(message, 3, DUNNOCK_VERSION);
      for (const auto& [domain, version] : proto.opsets) {
        Writer opset(message, 8);
        add_text(opset, 1, domain);
        opset.add_int64(2, version);
      }
      for (const auto& [field, bytes] : proto.kept_fields) add_text(message, field, bytes);
    });
    result.nest(7, graph(proto.graph));
    return result;
  }

  Pieces external;

 private:
  Pieces graph(const GraphProto& proto) {
    Pieces result;
    std::unordered_set<std::string_view> names;
    for (const NodeProto& each : proto.nodes) result.nest(1, node(each, names.insert(each.name).second));
    for (const TensorProto& each : proto.initializers) result.nest(5, tensor(each));
    result.add([&](Writer& message) {
      add_text(message, 2, proto.name.empty() ? "graph" : proto.name);
      for (const ValueInfoProto& input : proto.inputs) add_value_info(message, 11, input);
      for (const ValueInfoProto& output : proto.outputs) add_value_info(message, 12, output);
    });
    return result;
  }

  // Other runtimes refuse two nodes of one name.
  Pieces node(const NodeProto& proto, bool is_named) {
    Pieces result;
    result.add([&](Writer& message) {
      for (const std::string_view input : proto.inputs) add_text(message, 1, input);
      for (const std::string_view output : proto.outputs) add_text(message, 2, output);
      if (is_named) add_text(message, 3, proto.name);
      add_text(message, 4, proto.op_type);
      if (!proto.domain.empty()) add_text(message, 7, proto.domain);
      if (!proto.overload.empty()) add_text(message, 8, proto.overload);
    });
    for (const AttributeProto& each : proto.attributes) result.nest(5, attribute(each));
    return result;
  }

  Pieces attribute(const AttributeProto& proto) {
    const AttributeType type = proto.tensor  ? AttributeType::tensor
                               : proto.graph ? AttributeType::graph
                                             : type_of(proto);
    Pieces result;
    result.add([&](Writer& message) {
      // Sparse tensors were made dense when they were read.
      add_text(message, 1, proto.name == "sparse_value" ? "value" : proto.name);
      message.add_int32(20, static_cast<int32_t>(type));
      for (const float value : proto.floats) message.add_float(type == AttributeType::real ? 2 : 7, value);
      for (const int64_t value : proto.ints) message.add_int64(type == AttributeType::integer ? 3 : 8, value);
      for (const std::string_view value : proto.strings)
        add_text(message, type == AttributeType::string ? 4 : 9, value);
    });
    if (proto.tensor) result.nest(5, tensor(*proto.tensor));
    if (proto.graph) result.nest(6, graph(*proto.graph));
    return result;
  }

  Pieces tensor(const TensorProto& proto) {
    const ConstantPtr& constant = proto.codes_or_constant();
    if (!constant) unsupported("tensor '{}': {}", proto.name, unsupported_type(proto.element_type));
    Pieces elements;
    const ConstantPtr content = proto.codes ? Constant::of(pack_codes(constant->get(), proto.bits)) : constant;
    elements.add_elements(content);
    const bool is_external = !location_.empty() && elements.size() >= kMinExternalBytes;
    Pieces result;
    result.add([&](Writer& message) {
      for (const int64_t size : constant->type().shape) message.add_int64(1, size);
      message.add_int64(2, element_type_for(constant->type().dtype, proto.codes ? proto.bits : 0));
      add_text(message, 8, proto.name);
      if (is_external) move_outside(content, message);
    });
    if (!is_external) result.nest(9, elements);
    return result;
  }

  void move_outside(const ConstantPtr& content, Writer& message) {
    constexpr int64_t kAlignment = 4096;
    external.add_encoded(std::string(round_up(external.size(), kAlignment) - external.size(), '\0'));
    const std::pair<std::string_view, std::string> entries[] = {{"location", location_},
                                                                {"offset", std::to_string(external.size())},
                                                                {"length", std::to_string(content->type().bytes())}};
    for (const auto& [key, value] : entries) {
      Writer entry(message, 13);
      add_text(entry, 1, key);
      add_text(entry, 2, value);
    }
    message.add_int32(14, 1);
    external.add_elements(content);
  }

  std::string location_;
};

void check_not_source(const ModelProto& model, const std::filesystem::path& path) {
  std::error_code ignored;
  for (const std::filesystem::path& source : model.external_paths)
    require(!std::filesystem::equivalent(path, source, ignored), "writing {} would overwrite the model's own weights",
            path.string());
}

}  // namespace

int64_t write_model(const ModelProto& model, const std::filesystem::path& path) {
  check_not_source(model, path);
  if (const Pieces whole = Encoder().model(model); whole.size() <= kMaxFileBytes) {
    write_files({whole.as_file(path)});
    return whole.size();
  }
  const std::filesystem::path data = path.string() + ".data";
  check_not_source(model, data);
  Encoder encoder(data.filename().string());
  const Pieces rest = encoder.model(model);
  write_files({encoder.external.as_file(data), rest.as_file(path)});
  return rest.size() + encoder.external.size();
}

}  // namespace dunnock::onnx
