#include "formats/gguf.h"

#include <bit>
#include <cstring>

#include "core/check.h"

namespace dunnock {
namespace {

enum Type : uint8_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kList, kU64, kI64, kF64, kTypes };
constexpr uint64_t kTypeBytes[kTypes] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

// By their numbers in the file.
constexpr std::string_view kTensorTypes[] = {
    "F32",    "F16",   "Q4_0",  "Q4_1",   "",      "",      "Q5_0",    "Q5_1",   "Q8_0",    "Q8_1",
    "Q2_K",   "Q3_K",  "Q4_K",  "Q5_K",   "Q6_K",  "Q8_K",  "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S",
    "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",    "I16",   "I32",     "I64",    "F64",     "IQ1_M",
    "BF16",   "",      "",      "",       "TQ1_0", "TQ2_0", "",        "",       "",        "MXFP4"};

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest(bytes) {}

  std::string_view take(uint64_t count, uint64_t size = 1) {
    require(count <= rest.size() / size, "the file is cut short within its header");
    const std::string_view taken = rest.substr(0, count * size);
    rest.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  std::string_view word() { return take(number<uint64_t>()); }

  int64_t integer(uint32_t type) {
    uint64_t bits = 0;
    std::memcpy(&bits, take(kTypeBytes[type]).data(), kTypeBytes[type]);
    const uint64_t unused = type == kI8 || type == kI16 || type == kI32 ? 64 - 8 * kTypeBytes[type] : 0;
    return static_cast<int64_t>(bits << unused) >> unused;
  }

  // Of strings, or of numbers.
  void skip(uint32_t type, uint64_t count) {
    require(type < kTypes && type != kList, "a setting has the unknown type {}", type);
    for (uint64_t i = 0; type == kString && i < count; ++i) word();
    if (type != kString) take(count, kTypeBytes[type]);
  }

  std::string_view rest;
};

struct TensorEntry {
  std::string_view name;
  Encoding encoding;
  int64_t columns = 1;
  uint64_t bytes;
  uint64_t offset;
};

Encoding encoding_of(uint32_t type, std::string_view tensor) {
  const std::string_view name = type < std::size(kTensorTypes) ? kTensorTypes[type] : "";
  std::vector<std::string_view> known;
  for (int i = 0; i <= static_cast<int>(Encoding::q6_k); ++i) {
    if (known.emplace_back(info_of(static_cast<Encoding>(i)).name) == name) return static_cast<Encoding>(i);
  }
  unsupported("tensor '{}' has the type {}, which is not supported; use a file with only {}", tensor,
              name.empty() ? std::to_string(type) : std::string(name), join(known));
}

TensorEntry read_entry(Cursor& cursor) {
  TensorEntry entry = {cursor.word()};
  const auto rank = cursor.number<uint32_t>();
  require(rank <= 4, "tensor '{}' has {} axes", entry.name, rank);
  int64_t elements = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const auto size = cursor.number<int64_t>();
    require(size > 0 && size <= limits::kTensorBytes / elements, "tensor '{}' is empty or too large", entry.name);
    elements *= size;
    if (axis == 0) entry.columns = size;
  }
  entry.encoding = encoding_of(cursor.number<uint32_t>(), entry.name);
  require(entry.columns % info_of(entry.encoding).weights == 0, "the rows of tensor '{}' are not whole blocks",
          entry.name);
  entry.bytes = bytes_of(entry.encoding, elements);
  entry.offset = cursor.number<uint64_t>();
  return entry;
}

}  // namespace

Gguf::Gguf(FileBytes content, bool reads_tensors) : file(std::move(content)) {
  require(file.view().starts_with("GGUF"), "not a GGUF file");
  Cursor cursor(file.view().substr(4));
  const auto version = cursor.number<uint32_t>();
  if (version != 2 && version != 3)
    unsupported("only little-endian GGUF of version 2 or 3 is supported, and this has version {}", version);
  const auto tensor_count = cursor.number<uint64_t>();
  for (auto left = cursor.number<uint64_t>(); left > 0; --left) {
    const std::string_view key = cursor.word();
    Setting setting = {cursor.number<uint32_t>()};
    if (setting.type == kList) setting = {cursor.number<uint32_t>(), cursor.number<uint64_t>()};
    setting.bytes = cursor.rest;
    cursor.skip(setting.type, setting.count.value_or(1));
    require(settings_.emplace(key, setting).second, "it has '{}' twice", key);
  }
  if (!reads_tensors) return;
  std::vector<TensorEntry> entries;
  while (entries.size() < tensor_count) entries.push_back(read_entry(cursor));
  const int64_t alignment = integer("general.alignment", 32);
  require(std::has_single_bit(static_cast<uint64_t>(alignment)) && alignment > 0 && alignment <= INT32_MAX,
          "its alignment of {} is not a power of two", alignment);
  const int64_t start = round_up(cursor.rest.data() - file.view().data(), alignment);
  const std::string_view data = file.view().substr(std::min(start, std::ssize(file.view())));
  for (const TensorEntry& entry : entries) {
    require(entry.offset <= data.size() && entry.bytes <= data.size() - entry.offset,
            "the file is cut short: it lacks tensor '{}'; download it again", entry.name);
    const StoredMatrix matrix(entry.encoding, entry.columns, file, data.substr(entry.offset, entry.bytes));
    require(tensors.emplace(entry.name, matrix).second, "it has tensor '{}' twice", entry.name);
  }
}

const Gguf::Setting& Gguf::at(std::string_view key, std::string_view kind) const {
  require(has(key), "it lacks the setting '{}'", key);
  const Setting& setting = settings_.at(key);
  const std::string_view entry = setting.type == kString                        ? "string"
                                 : setting.type == kF32 || setting.type == kF64 ? "float"
                                                                                : "whole number";
  require(kind == text(setting.count ? "list of {}s" : "{}", entry), "its setting '{}' is not a {}", key, kind);
  return setting;
}

int64_t Gguf::integer(std::string_view key, std::optional<int64_t> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const Setting& setting = at(key, "whole number");
  return Cursor(setting.bytes).integer(setting.type);
}

double Gguf::real(std::string_view key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const Setting& setting = at(key, "float");
  return setting.type == kF32 ? Cursor(setting.bytes).number<float>() : Cursor(setting.bytes).number<double>();
}

std::string_view Gguf::word(std::string_view key, std::optional<std::string_view> fallback) const {
  return fallback && !has(key) ? *fallback : Cursor(at(key, "string").bytes).word();
}

std::vector<int64_t> Gguf::integers(std::string_view key) const {
  if (!has(key)) return {};
  const Setting& setting = at(key, "list of whole numbers");
  std::vector<int64_t> values(setting.count.value_or(0));
  std::ranges::generate(values, [&, cursor = Cursor(setting.bytes)]() mutable { return cursor.integer(setting.type); });
  return values;
}

void Gguf::for_words(std::string_view key, const std::function<void(std::string_view)>& visit) const {
  if (!has(key)) return;
  const Setting& setting = at(key, "list of strings");
  Cursor cursor(setting.bytes);
  for (uint64_t left = setting.count.value_or(0); left > 0; --left) visit(cursor.word());
}

}  // namespace dunnock
