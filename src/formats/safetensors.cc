#include "formats/safetensors.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/check.h"
#include "core/integer.h"
#include "core/settings.h"
#include "core/write_file.h"

namespace dunnock {
namespace {

// In the order of DType.
constexpr std::string_view kTypeNames[] = {"F32", "F64", "F16", "BF16", "I8",  "I16", "I32",
                                           "I64", "U8",  "U16", "U32",  "U64", "BOOL"};
constexpr const char* kMetadata = "__metadata__";
// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

}  // namespace

Safetensors Safetensors::parse(const FileBytes& file) {
  std::string_view rest = file.view();
  uint64_t size = 0;
  require(rest.size() > sizeof(size) && rest[sizeof(size)] == '{', "not a safetensors file");
  std::memcpy(&size, rest.data(), sizeof(size));
  rest.remove_prefix(sizeof(size));
  require(size <= std::min<uint64_t>(rest.size(), kMaxHeaderBytes),
          "the file is cut short, or is not a safetensors file");
  const Settings header =
      with_context([] { return "its header is damaged"; }, [&] { return Settings::parse(rest.substr(0, size)); });
  rest.remove_prefix(size);
  Safetensors result;
  const Settings metadata = header.table(kMetadata);
  for (const std::string& key : metadata.keys()) result.metadata[key] = metadata.word(key);
  for (const std::string& name : header.keys()) {
    if (name == kMetadata) continue;
    const Settings entry = header.table(name);
    const TensorType type = {static_cast<DType>(entry.choice("dtype", join(kTypeNames, " "))), entry.dims("shape", 0)};
    type.validate();
    const Dims span = entry.dims("data_offsets", 0);
    require(span.size() == 2 && span[1] - span[0] == type.bytes(), "the size of tensor '{}' does not fit {}", name,
            type);
    require(span[1] <= std::ssize(rest), "the file is cut short: it lacks tensor '{}'", name);
    result.tensors[name] = Constant::in_file(type, file, rest.substr(span[0], type.bytes()));
  }
  return result;
}

void Safetensors::save(const std::filesystem::path& path) const {
  nlohmann::json header = {{kMetadata, metadata}};
  int64_t offset = 0;
  for (const auto& [name, constant] : tensors) {
    const TensorType& type = constant->type();
    const int64_t end = offset + type.bytes();
    header[name] = {{"dtype", kTypeNames[static_cast<int>(type.dtype)]},
                    {"shape", std::vector(type.shape.begin(), type.shape.end())},
                    {"data_offsets", {std::exchange(offset, end), end}}};
  }
  std::string characters;
  try {
    characters = header.dump();
  } catch (const nlohmann::json::type_error&) {
    fail("{}: the name of a weight is not UTF-8, as this format needs", path.string());
  }
  characters.resize(round_up(std::ssize(characters), 8), ' ');
  const uint64_t size = characters.size();
  const auto write = [&](const Sink& sink) {
    sink({reinterpret_cast<const char*>(&size), sizeof(size)});
    sink(characters);
    for (const auto& [name, constant] : tensors) constant->stream(sink);
  };
  write_files({{path, write}});
}

}  // namespace dunnock
