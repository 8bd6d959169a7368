#include "formats/language_model.h"

#include <cmath>
#include <fstream>

#include "core/check.h"
#include "formats/language/source.h"

namespace dunnock {

bool LanguageModel::is_at(const std::filesystem::path& path) {
  std::error_code ignored;
  char magic[4] = {};
  if (std::filesystem::is_regular_file(path, ignored)) std::ifstream(path).read(magic, sizeof(magic));
  return std::filesystem::is_directory(path, ignored) || std::string_view(magic, sizeof(magic)) == "GGUF";
}

std::shared_ptr<const LanguageModel> LanguageModel::load(const std::filesystem::path& path, std::string_view quantize) {
  require(quantize.empty() || quantize == "q8_0" || quantize == "q4_0", "quantize is q8_0 or q4_0, not '{}'", quantize);
  const auto read = [&] {
    std::error_code ignored;
    language::Source source =
        std::filesystem::is_directory(path, ignored) ? language::read_folder(path) : language::read_gguf(path);
    source.model.label = path.string();
    return language::assemble(std::move(source), quantize.empty()     ? Encoding::f32
                                                 : quantize == "q8_0" ? Encoding::q8_0
                                                                      : Encoding::q4_0);
  };
  return std::make_shared<LanguageModel>(with_context([&] { return path.string(); }, read));
}

void LanguageModel::check(std::span<const int64_t> ids) const {
  for (const int64_t id : ids)
    require(id >= 0 && id < vocabulary(), "there is no token {}: the vocabulary has {}", id, vocabulary());
}

void LanguageModel::embed(std::span<const int64_t> ids, float* out, std::byte* room) const {
  for (size_t i = 0; i < ids.size(); ++i) embedding.decode(ids[i], out + i * width(), room);
}

// The angle is rounded to fp32, as it was when the model was trained.
void LanguageModel::write_turns(Range positions, float* out) const {
  for (int64_t position = positions.begin; position < positions.end; ++position, out += head_size) {
    for (size_t i = 0; i < frequencies.size(); ++i) {
      const float angle = static_cast<float>(position) * frequencies[i];
      out[i] = std::cos(angle);
      out[frequencies.size() + i] = std::sin(angle);
    }
  }
}

}  // namespace dunnock
