#include "formats/onnx/tensor_reader.h"

#include <charconv>
#include <utility>

#include "core/check.h"
#include "core/element.h"
#include "core/integer.h"
#include "eval/known.h"
#include "formats/onnx/wire.h"
#include "formats/sub_byte.h"
#include "ops/constants.h"
#include "ops/indexing.h"

namespace dunnock::onnx {
namespace {

namespace fs = std::filesystem;

struct ElementType {
  const char* name;
  std::optional<DType> dtype = std::nullopt;
  int packed_bits = 0;
};

// Indexed by TensorProto.DataType.
constexpr ElementType kElementTypes[] = {
    // clang-format off
    {"undefined"}, {"float", DType::f32}, {"uint8", DType::u8}, {"int8", DType::i8}, {"uint16", DType::u16},
    {"int16", DType::i16}, {"int32", DType::i32}, {"int64", DType::i64}, {"string"}, {"bool", DType::boolean},
    {"float16", DType::f16}, {"double", DType::f64}, {"uint32", DType::u32}, {"uint64", DType::u64}, {"complex64"},
    {"complex128"}, {"bfloat16", DType::bf16}, {"float8e4m3fn"}, {"float8e4m3fnuz"}, {"float8e5m2"},
    {"float8e5m2fnuz"}, {"uint4", {}, 4}, {"int4", {}, 4}, {"float4e2m1"}, {"float8e8m0"}, {"uint2", {}, 2},
    {"int2", {}, 2}, {"float6e2m3"}, {"float6e3m2"},
    // clang-format on
};

bool is_listed(int64_t element_type) {
  return element_type >= 0 && element_type < std::ssize(kElementTypes);
}

size_t parse_size(std::string_view digits) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  require(error == std::errc() && end == digits.end(), "'{}' is not a size", digits);
  return value;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

// The typed fields hold one number for each element, and 16-bit floats as their bits.
template <class T>
ConstantPtr from_numbers(const TensorType& type, const std::vector<T>& numbers) {
  require(std::ssize(numbers) == type.elements(), "{} needs {} values, but the file has {}", type, type.elements(),
          numbers.size());
  const Tensor tensor(type);
  const bool as_bits = type.dtype == DType::f16 || type.dtype == DType::bf16;
  with_storage_type(as_bits ? DType::u16 : type.dtype, [&]<class S>(S) {
    std::transform(numbers.begin(), numbers.end(), reinterpret_cast<S*>(tensor.data()), convert<S, T>);
  });
  return Constant::of(tensor);
}

}  // namespace

std::optional<DType> find_dtype(int64_t element_type) {
  return is_listed(element_type) ? kElementTypes[element_type].dtype : std::nullopt;
}

int64_t element_type_for(DType dtype, int bits) {
  const auto fits = [&](const ElementType& element) {
    return bits == 0 ? element.dtype == dtype
                     : element.packed_bits == bits && (element.name[0] == 'u') == (dtype == DType::u8);
  };
  return std::ranges::find_if(kElementTypes, fits) - kElementTypes;
}

std::string unsupported_type(int64_t element_type) {
  const std::string name = is_listed(element_type) ? kElementTypes[element_type].name : std::to_string(element_type);
  return name == "string" ? "strings are out of scope" : text("the element type {} is not supported", name);
}

DType dtype_for(int64_t element_type) {
  const std::optional<DType> dtype = find_dtype(element_type);
  if (!dtype) unsupported("{}", unsupported_type(element_type));
  return *dtype;
}

TensorProto TensorReader::read(std::string_view bytes) {
  TensorProto tensor;
  std::vector<int64_t> dims;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::string_view raw;
  std::string_view packed;  // Floats that come in one piece are read in place, as raw data is.
  const auto append_floats = [&](Message& message) {
    floats.resize(floats.size() + packed.size() / sizeof(float));
    std::exchange(packed, {}).copy(reinterpret_cast<char*>(floats.data()), floats.size() * sizeof(float));
    message.append(floats);
  };
  Entries entries;
  bool is_external = false;
  for (Message message(bytes); const uint32_t field = message.next();) {
    switch (field) {
      case 1: message.append(dims); break;
      case 2: tensor.element_type = message.integer(); break;
      case 4:
        message.is_packed() && floats.empty() && packed.empty() ? void(packed = message.bytes())
                                                                : append_floats(message);
        break;
      case 5:
      case 7:
      case 11: message.append(integers); break;
      case 8: tensor.name = message.bytes(); break;
      case 9: raw = message.bytes(); break;
      case 10: message.append(doubles); break;
      case 13: {
        std::string_view pair[2];
        for (Message entry(message.bytes()); const uint32_t part = entry.next();)
          pair[part == 1 ? 0 : 1] = entry.bytes();
        entries[pair[0]] = pair[1];
        break;
      }
      case 14: is_external = message.integer() == 1; break;
      default: message.skip();
    }
  }
  if (!is_listed(tensor.element_type)) return tensor;
  const ElementType& element = kElementTypes[tensor.element_type];
  const auto content = [&](const TensorType& type) {
    type.validate();
    if (is_external) return external(type, entries);
    if (!raw.empty()) return Constant::in_file(type, file_, raw);
    if (type.dtype == DType::f32 && !packed.empty()) return Constant::in_file(type, file_, packed);
    if (type.dtype == DType::f32) return from_numbers(type, floats);
    return type.dtype == DType::f64 ? from_numbers(type, doubles) : from_numbers(type, integers);
  };
  const auto place = [&] { return text("tensor '{}'", tensor.name); };
  with_context(place, [&] {
    if (element.dtype) tensor.constant = content({*element.dtype, Shape(dims)});
    if (element.packed_bits == 0) return;
    const TensorType type = {element.name[0] == 'u' ? DType::u8 : DType::i8, Shape(dims)};
    type.validate();
    tensor.bits = element.packed_bits;
    tensor.codes = unpack_codes(content({DType::u8, {ceil_div(type.elements() * tensor.bits, 8)}}), tensor.bits, type);
  });
  return tensor;
}

TensorProto TensorReader::read_sparse(std::string_view bytes) {
  TensorProto values;
  TensorProto indices;
  std::vector<int64_t> dims;
  for (Message message(bytes); const uint32_t field = message.next();) {
    switch (field) {
      case 1: values = read(message.bytes()); break;
      case 2: indices = read(message.bytes()); break;
      case 3: message.append(dims); break;
      default: message.skip();
    }
  }
  if (!values.constant) return values;
  require(indices.constant, "the sparse tensor '{}' has no indices", values.name);
  // An index is a whole coordinate, or a position in row-major order.
  Graph graph;
  const Value at = graph.add_constant(indices.constant);
  const Value zeros = full(graph, values.constant->type().dtype, Shape(dims), 0);
  const Value stored = graph.add_constant(values.constant);
  const Value dense =
      at.rank() == 1 ? scatter_elements(reshape(zeros, {-1}), at, stored, 0) : scatter_nd(zeros, at, stored);
  values.constant = constant_of(reshape(dense, zeros.shape()));
  return values;
}

int64_t TensorReader::external_bytes() const {
  int64_t total = 0;
  for (const auto& [location, file] : external_files_) total += std::ssize(file.view());
  return total;
}

Digest TensorReader::external_identity() const {
  Digest all;
  for (const auto& [location, file] : external_files_) all = all.then(file.identity_of(file.view()));
  return all;
}

ConstantPtr TensorReader::external(const TensorType& type, Entries& entries) {
  const std::string_view location = entries["location"];
  const auto place = [&] { return text("external data '{}'", location); };
  return with_context(place, [&] {
    if (!external_files_.contains(location)) external_files_[location] = open_beside_model(location);
    const FileBytes& file = external_files_[location];
    const size_t size = file.view().size();
    const size_t offset = entries.contains("offset") ? parse_size(entries["offset"]) : 0;
    const size_t length = entries.contains("length") ? parse_size(entries["length"]) : type.bytes();
    require(offset <= size && length <= size - offset,
            "the file is cut short: it has {} bytes, and {} are needed at {}", size, length, offset);
    return Constant::in_file(type, file, file.view().substr(offset, length));
  });
}

// A hub cache holds the model and its data as links into one folder of blobs, so the data may lie under the folder
// that the model was named in, or under the one that it really is in.
FileBytes TensorReader::open_beside_model(const fs::path& location) {
  if (!path_) fail("a model that is given as bytes has no folder to hold this file; open the model by its path");
  std::error_code error;
  const fs::path given = fs::canonical(fs::absolute(*path_).parent_path(), error);
  const fs::path real = fs::canonical(*path_, error).parent_path();
  require(!error, "cannot resolve the model's folder: {}", error.message());
  fs::path data = fs::canonical(given / location, error);
  if (error) data = fs::canonical(real / location, error);
  require(!error, "cannot open the file: {}; keep it beside the model", error.message());
  require(is_inside(data, given) || is_inside(data, real),
          "the file lies outside the model's folder, so it is not read");
  return FileBytes::map(external_paths.emplace_back(data));
}

}  // namespace dunnock::onnx
