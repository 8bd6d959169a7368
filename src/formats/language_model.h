// A decoder of the Llama family or one like it, whichever format it came in.
#pragma once

#include "formats/gguf.h"
#include "formats/model_source.h"
#include "ops/decoding.h"

namespace dunnock {

struct Linear {
  std::string name;  // As in Hugging Face's files, such as "model.layers.0.self_attn.q_proj".
  StoredMatrix weights;
  ConstantPtr bias;
};

struct DecoderLayer {
  // The last three are missing in a layer with experts.
  enum Part : uint8_t { kQuery, kKey, kValue, kOutput, kGate, kUp, kDown };

  std::vector<Linear> linears;
  ConstantPtr attention_norm;
  ConstantPtr query_norm;  // This and the next are optional, and apply to each head.
  ConstantPtr key_norm;
  ConstantPtr mlp_norm;
  StoredMatrix router;
  std::vector<Experts> experts;  // The gates, ups and downs. The first two are one if they can be.
};

class LanguageModel : public ModelFiles {
 public:
  // From a Hugging Face folder or a GGUF file. `quantize` is "", "q8_0" or "q4_0". Errors name the path.
  static std::shared_ptr<const LanguageModel> load(const std::filesystem::path& path, std::string_view quantize = "");
  static bool is_at(const std::filesystem::path& path);

  std::map<std::string, ConstantPtr> stored_tensors() const override { return {}; }
  int64_t width() const { return embedding.columns(); }
  int64_t vocabulary() const { return embedding.rows(); }
  bool is_quantized() const { return is_coded(layers[0].linears[0].weights.encoding()); }
  // Throws at an id that the model does not have.
  void check(std::span<const int64_t> ids) const;
  // A row of `width()` for each.
  void embed(std::span<const int64_t> ids, float* out, std::byte* room) const;
  // A row for each position. See Rotate.
  void write_turns(Range positions, float* out) const;

  int64_t heads = 0;
  int64_t cache_heads = 0;
  int64_t head_size = 0;
  int64_t context = 0;
  int64_t experts_used = 0;
  bool normalizes_experts = false;
  float epsilon = 0;
  std::vector<float> frequencies;
  std::vector<int64_t> stop_tokens;

  StoredMatrix embedding;
  std::vector<DecoderLayer> layers;
  ConstantPtr norm;
  StoredMatrix head;

  bool is_gguf = false;
};

}  // namespace dunnock
