// NumPy's .npy format: a magic string, a version, a Python dictionary that describes the array, and its elements.
#include <charconv>

#include "core/check.h"
#include "core/file_bytes.h"
#include "core/write_file.h"
#include "dunnock/tensor_file.h"
#include "eval/evaluate.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// Indexed by DType.
constexpr std::string_view kCodes[] = {"f4", "f8", "f2", "", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"};

// The text after a key and its colon.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  require(start != std::string_view::npos, "the header has no '{}'", key);
  return header.substr(start);
}

Shape parse_shape(std::string_view tuple) {
  tuple = tuple.substr(0, tuple.find(')'));
  Shape shape;
  for (size_t at = 0; (at = tuple.find_first_of("-0123456789", at)) != std::string_view::npos;) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(tuple.begin() + at, tuple.end(), size);
    require(error == std::errc(), "the shape in the header is not valid");
    shape.push_back(size);
    at = end - tuple.begin();
  }
  return shape;
}

struct StoredArray {
  TensorType type;  // With the axes as they are stored.
  std::string_view data;
  bool is_big_endian;
  bool is_fortran;
};

StoredArray parse(std::string_view bytes) {
  require(bytes.starts_with(kMagic), "not a .npy file{}",
          bytes.starts_with("PK") ? "; save one array with numpy.save" : "");
  const size_t length_bytes = bytes.size() > 6 && bytes[6] == 1 ? 2 : 4;
  const size_t header_start = 8 + length_bytes;
  require(bytes.size() >= header_start, "the file is cut short");
  size_t length = 0;
  for (size_t i = 0; i < length_bytes; ++i) length |= size_t{static_cast<uint8_t>(bytes[8 + i])} << (8 * i);
  require(length <= bytes.size() - header_start, "the file is cut short");
  const std::string_view header = bytes.substr(header_start, length);

  const std::string_view quoted = field(header, "descr").substr(1);
  const std::string_view descr = quoted.substr(0, quoted.find_first_of("'\""));
  const auto* code = descr.size() == 3 ? std::ranges::find(kCodes, descr.substr(1)) : std::end(kCodes);
  if (code == std::end(kCodes)) unsupported("arrays of type '{}' are not supported; save numbers or booleans", descr);
  const bool is_fortran = field(header, "fortran_order").starts_with("True");
  TensorType type = {static_cast<DType>(code - kCodes), parse_shape(field(header, "shape"))};
  if (is_fortran) std::ranges::reverse(type.shape);
  type.validate();

  const std::string_view data = bytes.substr(header_start + length);
  require(std::ssize(data) >= type.bytes(), "the file is cut short: {} takes {} bytes, but it has {}", type,
          type.bytes(), data.size());
  return {type, data, descr[0] == '>', is_fortran};
}

Tensor read(const StoredArray& stored) {
  const auto& [type, data, is_big_endian, is_fortran] = stored;
  Tensor tensor = Tensor::copy_of(type, std::as_bytes(std::span(data)).first(type.bytes()));
  const size_t size = size_of(type.dtype);
  for (int64_t i = 0; is_big_endian && i < type.elements(); ++i)
    std::ranges::reverse(tensor.bytes().subspan(i * size, size));
  if (!is_fortran) return tensor;
  Dims order = Dims::iota(type.shape.size());
  std::ranges::reverse(order);
  return evaluate(std::make_shared<Transpose>(TransposeAttributes{order}), {&tensor, 1})[0];
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path) {
  return with_context([&] { return path.string(); }, [&] { return read(parse(FileBytes::map(path).view())); });
}

// In Fortran order an entry is spread over the whole file, which is then read at once.
struct NpyFile::Content {
  explicit Content(const std::filesystem::path& path) : file(FileBytes::map(path)), array(parse(file.view())) {
    if (!array.is_fortran) return;
    reordered = read(array);
    array = {
        reordered.type(), {reinterpret_cast<const char*>(reordered.data()), reordered.bytes().size()}, false, false};
  }

  FileBytes file;
  StoredArray array;
  Tensor reordered;
};

NpyFile::NpyFile(const std::filesystem::path& path)
    : content_(with_context([&] { return path.string(); }, [&] { return std::make_shared<Content>(path); })),
      type_(content_->array.type) {}

Tensor NpyFile::entry(int64_t index) const {
  require(!type_.shape.empty() && index >= 0 && index < type_.shape[0], "{} has no entry {}", type_, index);
  StoredArray part = content_->array;
  part.type.shape = type_.shape.range(1, type_.shape.size());
  part.data = part.data.substr(index * part.type.bytes());
  Tensor tensor = read(part);
  content_->file.release(content_->file.view());
  return tensor;
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16)
    return save_npy(path, evaluate(std::make_shared<Cast>(CastAttributes{DType::f32}), {&tensor, 1})[0]);
  std::string header =
      text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", kCodes[static_cast<int>(tensor.dtype())],
           join(tensor.shape(), "", [](int64_t size) { return text("{},", size); }));
  // The elements start at a multiple of 64 bytes.
  header += std::string(63 - (header.size() + 10) % 64, ' ') + '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(header.size() & 0xff),
                                     static_cast<char>(header.size() >> 8)};
  write_file(
      path,
      {kMagic, {version_and_length, 4}, header, {reinterpret_cast<const char*>(tensor.data()), tensor.bytes().size()}});
}

}  // namespace dunnock
