// Finds each weight of a decoder in the table of its file.
#include <cmath>

#include "core/check.h"
#include "formats/language/source.h"

namespace dunnock::language {
namespace {

// Of heads, of their size and of the context. Positions are exact in fp32 up to it.
constexpr int64_t kLargestSetting = 1 << 24;
constexpr int64_t kAnyRows = 0;

struct Name {
  std::string_view folder;
  std::string_view gguf;
};

// In the order of DecoderLayer::Part.
constexpr Name kLinears[] = {{"self_attn.q_proj", "attn_q"}, {"self_attn.k_proj", "attn_k"},
                             {"self_attn.v_proj", "attn_v"}, {"self_attn.o_proj", "attn_output"},
                             {"mlp.gate_proj", "ffn_gate"},  {"mlp.up_proj", "ffn_up"},
                             {"mlp.down_proj", "ffn_down"}};

std::vector<StoredMatrix> cut(const StoredMatrix& matrix, int64_t count) {
  require(matrix.rows() % count == 0, "{} rows are not those of {} experts", matrix.rows(), count);
  std::vector<StoredMatrix> parts(count);
  for (int64_t i = 0; i < count; ++i) parts[i] = matrix.part(share_of(matrix.rows(), i, count));
  return parts;
}

Tensor floats_of(const StoredMatrix& vector) {
  return vector.decoded({vector.columns()})->get();
}

class Assembler {
 public:
  Assembler(Source& source, Encoding encoding) : source_(source), model_(source.model), encoding_(encoding) {}

  void assemble() {
    model_.entries = std::ssize(source_.tensors);
    const std::string embedding = name_of({"model.embed_tokens", "token_embd"});
    model_.embedding = take(embedding, kAnyRows, has(embedding) ? source_.tensors.at(embedding).columns() : 0);
    check_settings();
    model_.norm = vector(name_of({"model.norm", "output_norm"}), model_.width());
    const std::string head = name_of({"lm_head", "output"});
    // The scores of the tokens suffer most from coarse weights.
    model_.head =
        (has(head) || !source_.has_tied_head ? take(head, model_.vocabulary(), model_.width()) : model_.embedding)
            .narrowed(is_coded(encoding_) ? Encoding::q8_0 : encoding_);
    for (layer_ = 0; layer_ < source_.layers; ++layer_) model_.layers.push_back(layer());
    find_frequencies();
    std::ranges::sort(model_.stop_tokens);
    model_.stop_tokens.erase(std::unique(model_.stop_tokens.begin(), model_.stop_tokens.end()),
                             model_.stop_tokens.end());
    if (!source_.tensors.empty())
      unsupported("its tensor '{}' has no place in this architecture", source_.tensors.begin()->first);
  }

 private:
  void check_settings() {
    if (model_.head_size == 0 && model_.heads > 0) model_.head_size = model_.width() / model_.heads;
    for (const auto& [name, value] : {std::pair("layers", source_.layers),
                                      {"heads", model_.heads},
                                      {"key/value heads", model_.cache_heads},
                                      {"entries in a head", model_.head_size},
                                      {"positions", model_.context}})
      require(value > 0 && value <= kLargestSetting, "it cannot have {} {}", value, name);
    require(model_.heads % model_.cache_heads == 0 && model_.head_size % 2 == 0,
            "it cannot have {} heads of {} entries over {} key/value heads", model_.heads, model_.head_size,
            model_.cache_heads);
    require(model_.epsilon >= 0 && source_.rope_base > 0, "its norms' epsilon or its rope's base is out of range");
  }

  std::string name_of(Name name, std::string_view ending = ".weight") const {
    const std::string layer = layer_ < 0 ? "" : text(model_.is_gguf ? "blk.{}." : "model.layers.{}.", layer_);
    return text("{}{}{}", layer, model_.is_gguf ? name.gguf : name.folder, ending);
  }

  bool has(const std::string& name) const { return source_.tensors.contains(name); }

  StoredMatrix take(const std::string& name, int64_t rows, int64_t columns) {
    require(has(name), "it lacks tensor '{}'", name);
    StoredMatrix matrix = std::move(source_.tensors.extract(name).mapped());
    require(matrix.columns() == columns && (rows == kAnyRows || matrix.rows() == rows),
            "tensor '{}' is {}x{}, but the settings call for {}x{}", name, matrix.rows(), matrix.columns(),
            rows == kAnyRows ? matrix.rows() : rows, columns);
    return matrix;
  }

  ConstantPtr vector(const std::string& name, int64_t size) { return take(name, 1, size).decoded({size}); }
  ConstantPtr optional_vector(const std::string& name, int64_t size) {
    return has(name) ? vector(name, size) : nullptr;
  }

  Linear linear(DecoderLayer::Part part, int64_t rows, int64_t columns) {
    const bool is_interleaved = source_.has_interleaved_heads && part <= DecoderLayer::kKey;
    const auto ordered = [&](const StoredMatrix& matrix) {
      return is_interleaved ? matrix.deinterleaved(model_.head_size) : matrix;
    };
    Linear result = {text("model.layers.{}.{}", layer_, kLinears[part].folder),
                     ordered(take(name_of(kLinears[part]), rows, columns)).narrowed(encoding_)};
    result.bias = optional_vector(name_of(kLinears[part], ".bias"), result.weights.rows());
    if (!result.bias || !is_interleaved) return result;
    const Tensor given = result.bias->get();
    const FileBytes copy = FileBytes::copy_of(given.bytes());
    result.bias = ordered({Encoding::f32, 1, copy, copy.view()}).decoded({rows});
    return result;
  }

  DecoderLayer layer() {
    using enum DecoderLayer::Part;
    const int64_t width = model_.width();
    const int64_t size = model_.head_size;
    DecoderLayer result = {
        {linear(kQuery, model_.heads * size, width), linear(kKey, model_.cache_heads * size, width),
         linear(kValue, model_.cache_heads * size, width), linear(kOutput, width, model_.heads * size)},
        vector(name_of({"input_layernorm", "attn_norm"}), width),
        optional_vector(name_of({"self_attn.q_norm", "attn_q_norm"}), size),
        optional_vector(name_of({"self_attn.k_norm", "attn_k_norm"}), size),
        vector(name_of({"post_attention_layernorm", "ffn_norm"}), width)};
    if (const std::string router = name_of({"mlp.gate", "ffn_gate_inp"}); has(router)) {
      result.router = take(router, kAnyRows, width);
      result.experts = experts(result.router.rows());
      return result;
    }
    const int64_t inner = result.linears.emplace_back(linear(kGate, kAnyRows, width)).weights.rows();
    result.linears.insert(result.linears.end(), {linear(kUp, inner, width), linear(kDown, width, inner)});
    return result;
  }

  // A file has a tensor for each expert, or one for all.
  std::vector<StoredMatrix> expert_matrices(std::string_view kind, int64_t count, int64_t rows, int64_t columns) {
    const std::string all = name_of({text("mlp.experts.{}_proj", kind), text("ffn_{}_exps.weight", kind)}, "");
    std::vector<StoredMatrix> matrices =
        has(all) || model_.is_gguf ? cut(take(all, count * rows, columns), count) : std::vector<StoredMatrix>();
    for (int64_t i = std::ssize(matrices); i < count; ++i) {
      matrices.push_back(
          take(name_of({text("mlp.experts.{}.{}_proj", i, kind)}), i > 0 ? matrices[0].rows() : rows, columns));
      require(matrices[i].can_append(matrices[0]), "the experts of layer {} differ in their types", layer_);
    }
    for (StoredMatrix& matrix : matrices) matrix = matrix.narrowed(encoding_);
    return matrices;
  }

  std::vector<Experts> experts(int64_t count) {
    require(model_.experts_used > 0 && model_.experts_used <= count, "it cannot use {} of {} experts",
            model_.experts_used, count);
    const bool are_joined = has(name_of({"mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"}, ""));
    std::vector<std::vector<StoredMatrix>> lists = {
        expert_matrices(are_joined ? "gate_up" : "gate", count, kAnyRows, model_.width())};
    const int64_t inner = lists[0][0].rows() / (are_joined ? 2 : 1);
    if (!are_joined) lists.push_back(expert_matrices("up", count, inner, model_.width()));
    if (!are_joined && lists[0][0].can_append(lists[1][0])) {
      for (int64_t i = 0; i < count; ++i) lists[0][i].append(lists[1][i]);
      lists.pop_back();
    }
    lists.push_back(expert_matrices("down", count, model_.width(), inner));
    std::vector<Experts> shared(lists.size());
    for (size_t i = 0; i < lists.size(); ++i)
      shared[i] = std::make_shared<std::vector<StoredMatrix>>(std::move(lists[i]));
    return shared;
  }

  void find_frequencies() {
    const int64_t half = model_.head_size / 2;
    const Tensor divisors = has("rope_freqs.weight") ? floats_of(take("rope_freqs.weight", 1, half))
                                                     : Tensor::from({half}, std::vector<float>(half, 1));
    for (int64_t i = 0; i < half; ++i) {
      const float plain =
          1 / std::pow(static_cast<float>(source_.rope_base), static_cast<float>(i) / static_cast<float>(half));
      model_.frequencies.push_back(plain / divisors.values<float>()[i] /
                                   static_cast<float>(source_.rope_divisor ? source_.rope_divisor(plain) : 1));
    }
  }

  Source& source_;
  LanguageModel& model_;
  Encoding encoding_;
  int64_t layer_ = -1;
};

}  // namespace

LanguageModel assemble(Source source, Encoding encoding) {
  Assembler(source, encoding).assemble();
  return std::move(source.model);
}

}  // namespace dunnock::language
