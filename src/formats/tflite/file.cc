#include "formats/tflite/file.h"

#include <cmath>
#include <memory_resource>
#include <unordered_set>

#include "core/check.h"
#include "core/element.h"
#include "formats/sub_byte.h"
#include "formats/tflite/builtin_names.h"
#include "formats/tflite/sparse.h"
#include "ops/quantize.h"

namespace dunnock::tflite {
namespace {

struct ElementType {
  const char* name;
  std::optional<DType> dtype = std::nullopt;
};

// Indexed by TensorType.
constexpr ElementType kElementTypes[] = {
    // clang-format off
    {"float32", DType::f32}, {"float16", DType::f16}, {"int32", DType::i32}, {"uint8", DType::u8},
    {"int64", DType::i64}, {"string"}, {"bool", DType::boolean}, {"int16", DType::i16}, {"complex64", DType::u64},
    {"int8", DType::i8}, {"float64", DType::f64}, {"complex128"}, {"uint64", DType::u64}, {"resource", DType::i32}, {"variant"},
    {"uint32", DType::u32}, {"uint16", DType::u16}, {"int4", DType::i8}, {"bfloat16", DType::bf16},
    // clang-format on
};

template <class T>
size_t count(const flatbuffers::Vector<T>* list) {
  return list != nullptr ? list->size() : 0;
}

template <class T>
auto entry(const flatbuffers::Vector<T>* list, size_t index, const char* what) {
  if (list == nullptr || index >= list->size()) fail("the file is damaged: it has no {} {}", what, index);
  return list->Get(index);
}

constexpr const char* kDamaged = "the TFLite file is cut short or damaged; download or convert it again";

flatbuffers::Verifier verifier_of(const FileBytes& file) {
  return {reinterpret_cast<const uint8_t*>(file.view().data()),
          std::min<size_t>(file.view().size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)};
}

std::string_view buffer_bytes(const FileBytes& file, const schema::Buffer& buffer) {
  flatbuffers::Verifier verifier = verifier_of(file);
  require(buffer.Verify(verifier), kDamaged);
  if (count(buffer.data()) > 0) return {reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size()};
  // A large model keeps its buffers after the flatbuffer. The offsets 0 and 1 mean that there is none.
  if (buffer.offset() <= 1) return {};
  const size_t size = file.view().size();
  require(buffer.offset() <= size && buffer.size() <= size - buffer.offset(), "the file is cut short");
  return file.view().substr(buffer.offset(), buffer.size());
}

int64_t zero_point(const schema::QuantizationParameters& stored, size_t index) {
  const size_t given = count(stored.zero_point());
  int64_t zero = 0;
  // The list need not be aligned to its 64-bit entries.
  if (given > 0) std::memcpy(&zero, stored.zero_point()->Data() + (given > 1 ? index : 0) * sizeof(zero), sizeof(zero));
  return zero;
}

void read_coding(const schema::QuantizationParameters& stored, FileTensor& tensor) {
  const std::span scales(stored.scale()->data(), stored.scale()->size());
  const auto length = std::ssize(scales);
  const DType dtype = tensor.info.dtype;
  const size_t given = count(stored.zero_point());
  require(given <= 1 || given == scales.size(), "it has {} scales, but {} zero points", length, given);
  for (const float scale : scales) {
    if (!(scale >= 0 && scale < INFINITY)) fail("its scale is {}, but must be finite and not negative", scale);
  }
  for (size_t i = 0; i < given; ++i) {
    const int64_t zero = zero_point(stored, i);
    if (zero == 0) continue;
    alignas(int64_t) std::byte element[sizeof(int64_t)];
    store_element(dtype, element, 0, zero);
    require(load_element<int64_t>(dtype, element, 0) == zero, "its zero point {} is not a value of {}", zero, dtype);
  }
  // Converters have given a depthwise bias the axis of its weights.
  const Shape& shape = tensor.stored_shape;
  const int axis = length > 1 && shape.size() > 1 ? stored.quantized_dimension() : 0;
  require(length == 1 || (axis >= 0 && axis < shape.size() && shape[axis] == length),
          "its {} scales do not fit axis {} of {}", length, axis, shape);
  tensor.coding = {&stored, axis};
  if (length == 1 && Grid::takes_scale(scales[0]))
    tensor.info.quantization = {scales[0], static_cast<int32_t>(zero_point(stored, 0))};
}

FileTensor read_tensor(const FileBytes& file, const schema::Model& model, const schema::Tensor& stored) {
  FileTensor tensor;
  tensor.stored_shape = to_dims(stored.shape());
  tensor.info.shape = count(stored.shape_signature()) > 0 ? to_dims(stored.shape_signature()) : tensor.stored_shape;
  const auto code = static_cast<uint8_t>(stored.type());
  static constexpr ElementType kUnknown = {"of a newer version"};
  const ElementType& element = code < std::size(kElementTypes) ? kElementTypes[code] : kUnknown;
  tensor.info.dtype = element.dtype.value_or(DType::f32);
  const schema::QuantizationParameters* quantization = is_integer(tensor.info.dtype) ? stored.quantization() : nullptr;
  if (quantization != nullptr && count(quantization->scale()) > 0) read_coding(*quantization, tensor);
  const bool is_packed = element.name == std::string_view("int4");
  tensor.is_variable = stored.is_variable();
  tensor.is_complex = element.name == std::string_view("complex64");
  if (is_packed) tensor.problem = "int4 is supported only for quantised weights";
  if (!element.dtype) {
    const bool is_excluded = element.name == std::string_view("string") || element.name == std::string_view("variant");
    tensor.problem = text("the element type {} is {}", element.name, is_excluded ? "out of scope" : "not supported");
  } else if (quantization != nullptr && quantization->details_type() != 0) {
    tensor.problem = "custom and blockwise quantisation are not supported";
  } else if (stored.buffer() != 0) {
    const TensorType type = {*element.dtype, tensor.stored_shape};
    const std::string_view bytes = buffer_bytes(file, *entry(model.buffers(), stored.buffer(), "buffer"));
    if (is_packed) {
      if (bytes.empty() || stored.sparsity() != nullptr || !tensor.coding) return tensor;
      tensor.constant = unpack_codes(Constant::in_file({DType::u8, {std::ssize(bytes)}}, file, bytes), 4, type);
      tensor.coding->bits = 4;
      tensor.problem.clear();
    } else if (stored.sparsity() != nullptr) {
      tensor.constant = sparse_constant(type, *stored.sparsity(), file, bytes);
    } else if (!bytes.empty()) {
      tensor.constant = Constant::in_file(type, file, bytes);
    }
  }
  return tensor;
}

std::vector<int> tensor_list(const flatbuffers::Vector<int32_t>* list, const FileGraph& graph, int lowest = 0) {
  std::vector<int> indices;
  if (list != nullptr) indices.assign(list->begin(), list->end());
  for (const int index : indices) {
    require(index >= lowest && index < std::ssize(graph.tensors), "the file is damaged: it has no tensor {}", index);
  }
  return indices;
}

Signature::Named named_tensors(const flatbuffers::Vector<flatbuffers::Offset<schema::TensorMap>>* list,
                               const FileGraph& graph) {
  Signature::Named named;
  for (size_t i = 0; i < count(list); ++i) {
    const uint32_t index = list->Get(i)->tensor_index();
    require(index < graph.tensors.size(), "the file is damaged: it has no tensor {}", index);
    named.emplace_back(view_of(list->Get(i)->name()), index);
  }
  return named;
}

std::string_view operator_type(const schema::OperatorCode& code) {
  // Codes up to 127 may stand in either field, and the other is then 0 or 127.
  const auto builtin = static_cast<size_t>(std::max<int>(code.builtin_code(), code.deprecated_builtin_code()));
  if (builtin >= std::size(kBuiltinNames)) return "of a newer version";
  return kBuiltinNames[builtin] == "CUSTOM" ? view_of(code.custom_code()) : kBuiltinNames[builtin];
}

FileGraph read_graph(const FileBytes& file, const schema::Model& model, const schema::SubGraph& stored) {
  FileGraph graph;
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_set<std::string_view> names(count(stored.tensors()), &arena);
  FileTrail trail(file);
  graph.tensors.reserve(count(stored.tensors()));
  for (size_t i = 0; i < count(stored.tensors()); ++i) {
    const schema::Tensor& tensor = *stored.tensors()->Get(i);
    std::string name(view_of(tensor.name()));
    // Stripped files leave names empty or repeat them.
    while (name.empty() || names.contains(name)) name += text("#{}", i);
    const auto place = [&] { return text("tensor '{}'", name); };
    graph.tensors.push_back(with_context(place, [&] { return read_tensor(file, model, tensor); }));
    names.insert(graph.tensors.back().info.name = std::move(name));
    if (graph.tensors.back().constant) trail.reach(model.buffers()->Get(tensor.buffer()));
  }
  graph.operators.reserve(count(stored.operators()));
  graph.inputs = tensor_list(stored.inputs(), graph);
  graph.outputs = tensor_list(stored.outputs(), graph);
  for (size_t i = 0; i < count(stored.operators()); ++i) {
    FileOperator& op = graph.operators.emplace_back();
    op.stored = stored.operators()->Get(i);
    op.type = operator_type(*entry(model.operator_codes(), op.stored->opcode_index(), "operator code"));
    op.inputs = tensor_list(op.stored->inputs(), graph, -1);
    op.outputs = tensor_list(op.stored->outputs(), graph);
    op.intermediates = tensor_list(op.stored->intermediates(), graph, -1);
    op.name = op.outputs.empty() ? op.type : graph.tensors[op.outputs[0]].info.name;
  }
  return graph;
}

// As the generated verifier, but each buffer waits until it is read, since they lie all over the file.
bool is_sound(const FileBytes& file) {
  flatbuffers::Verifier verifier = verifier_of(file);
  const size_t root = verifier.VerifyOffset(0);
  if (root == 0) return false;
  const auto& table = *reinterpret_cast<const flatbuffers::Table*>(file.view().data() + root);
  const schema::Model& model = *schema::GetModel(file.view().data());
  const auto holds_list = [&](flatbuffers::voffset_t field, auto list) {
    return table.VerifyOffset(verifier, field) && verifier.VerifyVector((model.*list)());
  };
  const auto holds_tables = [&](flatbuffers::voffset_t field, auto list) {
    return holds_list(field, list) && verifier.VerifyVectorOfTables((model.*list)());
  };
  using Model = schema::Model;
  return table.VerifyTableStart(verifier) && holds_tables(Model::VT_OPERATOR_CODES, &Model::operator_codes) &&
         holds_tables(Model::VT_SUBGRAPHS, &Model::subgraphs) && holds_list(Model::VT_BUFFERS, &Model::buffers) &&
         holds_tables(Model::VT_SIGNATURE_DEFS, &Model::signature_defs);
}

}  // namespace

Tensor Coding::scales() const {
  const std::span all(stored->scale()->data(), stored->scale()->size());
  return Tensor::copy_of({DType::f32, {std::ssize(all)}}, std::as_bytes(all));
}

Tensor Coding::zeros(DType dtype) const {
  Tensor zeros = Tensor::zeros({dtype, {stored->scale()->size()}});
  for (int64_t i = 0, length = zeros.elements(); i < length; ++i) {
    if (const int64_t zero = zero_point(*stored, i); zero != 0) store_element(dtype, zeros.data(), i, zero);
  }
  return zeros;
}

Dims to_dims(const flatbuffers::Vector<int32_t>* list) {
  Dims dims;
  for (size_t i = 0; i < count(list); ++i) dims.push_back(list->Get(i));
  return dims;
}

std::string_view view_of(const flatbuffers::String* string) {
  return string != nullptr ? std::string_view(string->c_str(), string->size()) : std::string_view();
}

const FileGraph& File::graph(int index) const {
  require(index >= 0 && index < std::ssize(graphs), "the file is damaged: it has no graph {}", index);
  return graphs[index];
}

File::File(const FileBytes& file) : bytes(file) {
  const auto* start = reinterpret_cast<const uint8_t*>(file.view().data());
  require(is_sound(file), kDamaged);
  const schema::Model& model = *schema::GetModel(start);
  require(count(model.subgraphs()) > 0, "the file holds no graph");
  for (const schema::SubGraph* stored : *model.subgraphs()) graphs.push_back(read_graph(file, model, *stored));
  for (size_t i = 0; i < count(model.signature_defs()); ++i) {
    const schema::SignatureDef& stored = *model.signature_defs()->Get(i);
    const auto index = static_cast<int>(stored.subgraph_index());
    signatures.push_back({std::string(view_of(stored.signature_key())), index,
                          named_tensors(stored.inputs(), graph(index)), named_tensors(stored.outputs(), graph(index))});
  }
}

}  // namespace dunnock::tflite
