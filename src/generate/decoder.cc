#include "dunnock/decoder.h"

#include "generate/decoder_core.h"
#include "generate/sampler.h"

namespace dunnock {

struct TokenStream::State {
  std::shared_ptr<Decoder::Core> core;
  Sampler sampler;
  TokenIds ids;
  TokenIds stops;
  int64_t left;
  std::string_view end_reason;
};

TokenStream::TokenStream(std::unique_ptr<State> state) : state_(std::move(state)) {}
TokenStream::TokenStream(TokenStream&&) noexcept = default;
TokenStream& TokenStream::operator=(TokenStream&&) noexcept = default;
TokenStream::~TokenStream() = default;

std::optional<int64_t> TokenStream::next() {
  State& s = *state_;
  return s.core->guarded([&]() -> std::optional<int64_t> {
    if (!s.end_reason.empty()) return std::nullopt;
    const int64_t id = s.ids.emplace_back(s.sampler.pick(s.core->scores_after(s.ids)));
    s.end_reason = std::ranges::contains(s.stops, id)    ? "stop"
                   : --s.left == 0                       ? "max_tokens"
                   : std::ssize(s.ids) > s.core->context ? "context"
                                                         : "";
    return id;
  });
}

std::string_view TokenStream::end_reason() const {
  return state_->end_reason;
}

Decoder::Decoder(const std::filesystem::path& path, const GeneratorOptions& options) : Decoder(path, options, 0) {}

Decoder::Decoder(const std::filesystem::path& path, const GeneratorOptions& options, int64_t other_bytes)
    : core_(std::make_shared<Core>(LanguageModel::load(path, options.quantize), options, other_bytes)) {}

// clang-format off
int64_t Decoder::context() const { return core_->context; }
int64_t Decoder::vocabulary() const { return core_->model->vocabulary(); }
const TokenIds& Decoder::stop_tokens() const { return core_->model->stop_tokens; }
int Decoder::threads() const { return core_->planner.threads; }
int64_t Decoder::plans_made() const { return core_->guarded([&] { return core_->plans_made; }); }
int64_t Decoder::positions_computed() const { return core_->guarded([&] { return core_->positions_computed; }); }
MemoryReport Decoder::memory() const { return core_->guarded([&] { return core_->memory; }); }
void Decoder::reset() const { core_->guarded([&] { core_->cached.clear(); }); }
// clang-format on

TokenStream Decoder::stream_ids(std::span<const int64_t> prompt, const Sampling& sampling) const {
  core_->guarded([&] { core_->check(prompt); });
  auto state = std::make_unique<TokenStream::State>(TokenStream::State{core_,
                                                                       Sampler(sampling, prompt, vocabulary()),
                                                                       {prompt.begin(), prompt.end()},
                                                                       sampling.stop_tokens.value_or(stop_tokens()),
                                                                       sampling.max_tokens,
                                                                       sampling.max_tokens == 0 ? "max_tokens" : ""});
  state->ids.reserve(prompt.size() + std::min(sampling.max_tokens, context()));
  return TokenStream(std::move(state));
}

TokenIds Decoder::generate_ids(const TokenIds& prompt, const Sampling& sampling) const {
  TokenStream stream = stream_ids(prompt, sampling);
  TokenIds ids;
  while (const std::optional<int64_t> id = stream.next()) ids.push_back(*id);
  return ids;
}

Tensor Decoder::logits(std::span<const int64_t> ids, int64_t first) const {
  return core_->guarded([&] { return core_->logits(ids, first); });
}

void Decoder::set_adapter(const std::filesystem::path& path) const {
  core_->guarded([&] { core_->set_adapter(path); });
}

std::vector<KernelRecord> Decoder::profile(int64_t positions, int64_t past, int repeats) const {
  return core_->guarded([&] { return core_->profile(positions, past, repeats); });
}

}  // namespace dunnock
