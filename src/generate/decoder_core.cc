#include "generate/decoder_core.h"

#include <bit>

#include "core/float_mode.h"
#include "core/interruption.h"
#include "generate/decoder_graph.h"
#include "passes/passes.h"
#include "runtime/profile.h"

namespace dunnock {
namespace {

constexpr int64_t kLargestChunk = 256;
// Under a budget, and where all positions are scored, chunks have one row or so many.
constexpr int64_t kSmallChunk = 64;
// Reading the weights once more costs about as much as computing so many rows.
constexpr int64_t kRowsPerPass = 16;

// Beside coded weights, fp16 loses nothing that matters.
TensorType cache_type(const LanguageModel& model, int64_t positions) {
  return CachedAttention::cache_type(model.is_quantized() ? DType::f16 : DType::f32, model.cache_heads, positions,
                                     model.head_size);
}

int64_t choose_context(const LanguageModel& model, const GeneratorOptions& options) {
  require(options.context >= 0 && options.context <= model.context, "{}: the context can be up to {}, not {}",
          model.label, model.context, options.context);
  if (options.context > 0 || !options.memory_budget) return options.context > 0 ? options.context : model.context;
  const int64_t block = 2 * std::ssize(model.layers) * cache_type(model, CachedAttention::kPadding).bytes();
  return std::min(model.context, std::max<int64_t>(*options.memory_budget / 4 / block, 1) * CachedAttention::kPadding);
}

SessionOptions planning_options(const GeneratorOptions& o) {
  return {.threads = o.threads,
          .backends = o.backends,
          .strict = o.strict,
          .memory_budget = o.memory_budget,
          .cache_dir = o.cache_dir,
          .swap_dir = o.swap_dir};
}

}  // namespace

Decoder::Core::Core(std::shared_ptr<const LanguageModel> loaded, const GeneratorOptions& options, int64_t other_bytes)
    : model(std::move(loaded)),
      planner(model, planning_options(options)),
      context(choose_context(*model, options)),
      adapter_(options.adapter.empty() ? LoraAdapter() : LoraAdapter::read(options.adapter, *model)),
      other_bytes_(other_bytes),
      stored_row_({DType::u8, {model->embedding.row_bytes()}}) {
  guarded([&] {
    fit_budget(options.context == 0);
    const TensorType type = cache_type(*model, context);
    type.validate();
    while (caches_.size() < 2 * model->layers.size()) {
      const std::shared_ptr<std::byte> zeros = reserve_zeros(type.bytes());
      caches_.emplace_back(type, zeros.get(), zeros);
    }
    cached.reserve(context);
    chunk_for({1, false});
  });
}

// A context that follows from the budget gives way, so that the smallest budget that an error names does work.
void Decoder::Core::fit_budget(bool may_shorten) {
  for (;; context = round_up(context / 2, CachedAttention::kPadding)) {
    try {
      return planner.widen_cache(request_for({kSmallChunk, false}));
    } catch (const Error&) {
      if (!may_shorten || context <= CachedAttention::kPadding) throw;
    }
  }
}

void Decoder::Core::check(std::span<const int64_t> ids) const {
  require(!ids.empty(), "the prompt is empty");
  require(std::ssize(ids) <= context, "the prompt has {} tokens, but the context holds {}{}", ids.size(), context,
          context < model->context ? text("; set a larger context, up to {}", model->context) : "");
  model->check(ids);
}

// Powers of two, so that there are few plans. The rows past the positions are padding.
int64_t Decoder::Core::rows_for(int64_t positions, bool scores_all) const {
  if (planner.budget() || scores_all) return positions == 1 ? 1 : kSmallChunk;
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(positions, kLargestChunk)));
  return padded - positions <= kRowsPerPass ? padded : padded / 2;
}

Types Decoder::Core::inputs_for(Size size) const {
  return {{DType::f32, {size.rows, model->width()}},
          {DType::f32, {size.rows, model->head_size}},
          {DType::i64, {2}},
          {DType::i64, {1}}};
}

PlanRequest Decoder::Core::request_for(Size size) {
  const auto build = [this, size](Graph& graph, int64_t) {
    Values in;
    Holdings holdings = {.data = other_bytes_ + context * 16 + model->vocabulary() * 16};
    Types types = inputs_for(size);
    types.resize(kFirstCache + 2 * model->layers.size(), cache_type(*model, context));
    for (const TensorType& type : types) {
      in.push_back(graph.add_input(std::to_string(in.size()), type));
      holdings.data += type.bytes();
    }
    const auto attend = [&](size_t layer, Value q, Value k, Value v) {
      return apply<CachedAttention>({model->head_size},
                                    {in[kFirstCache + 2 * layer], in[kFirstCache + 2 * layer + 1], q, k, v, in[kSpan]});
    };
    const auto lora = [&](const Linear& linear) -> std::pair<Value, Value> {
      const auto found = adapter_.factors.find(linear.name);
      if (found == adapter_.factors.end()) return {};
      holdings.model += found->second.a->type().bytes() + found->second.b->type().bytes();
      return {graph.add_constant(found->second.a), graph.add_constant(found->second.b)};
    };
    const DecoderGraph layers = {*model, in[kTurns], attend, lora, adapter_.scale()};
    const Value scores = stored_matmul(
        layers.run(in[kEmbeddings], size.scores_all || size.rows == 1 ? Value() : in[kLastRow]), model->head);
    graph.add_output("scores", scores);
    holdings.data += scores.type().bytes();
    optimize(graph);
    return holdings;
  };
  return {.build = build, .drop_plans = [this] { chunks_.clear(); }};
}

Decoder::Core::Chunk& Decoder::Core::chunk_for(Size size) {
  if (const auto found = chunks_.find(size); found != chunks_.end()) return found->second;
  FittedPlan fitted = planner.plan(request_for(size));
  ++plans_made;
  if (fitted.memory.total > memory.total) memory = fitted.memory;
  const Tensor scores(fitted.plan.output_types()[0]);
  Chunk chunk = {std::move(fitted.plan), {}, scores};
  std::ranges::transform(inputs_for(size), std::back_inserter(chunk.arguments), Tensor::zeros);
  chunk.arguments.append_range(caches_);
  return chunks_.emplace(size, std::move(chunk)).first->second;
}

void Decoder::Core::keep_shared(std::span<const int64_t> ids) {
  cached.erase(std::ranges::mismatch(cached, ids).in1, cached.end());
}

// Runs the next chunk of `ids`, which start with those that are cached.
const Tensor& Decoder::Core::extend(std::span<const int64_t> ids, Size size, double* seconds) {
  poll_interruption();
  const Chunk& chunk = chunk_for({size.rows, size.scores_all && size.rows > 1});
  const Range span = {std::ssize(cached), std::min(std::ssize(ids), std::ssize(cached) + size.rows)};
  const std::span<const int64_t> added = ids.subspan(span.begin, span.size());
  model->embed(added, chunk.arguments[kEmbeddings].values<float>().data(), stored_row_.data());
  model->write_turns(span, chunk.arguments[kTurns].values<float>().data());
  std::ranges::copy(std::array{span.begin, span.size()}, chunk.arguments[kSpan].values<int64_t>().begin());
  chunk.arguments[kLastRow].values<int64_t>()[0] = span.size() - 1;
  RunContext run(planner.threads);
  const RunFloatMode mode;
  chunk.plan.run(chunk.arguments, {&chunk.scores, 1}, planner.workspace, run, seconds);
  cached.append_range(added);
  positions_computed += span.size();
  return chunk.scores;
}

std::span<float> Decoder::Core::scores_after(std::span<const int64_t> ids) {
  keep_shared(ids.first(ids.size() - 1));
  while (true) {
    const Tensor& scores = extend(ids, {rows_for(std::ssize(ids) - std::ssize(cached), false), false});
    if (cached.size() == ids.size()) return scores.values<float>();
  }
}

Tensor Decoder::Core::logits(std::span<const int64_t> ids, int64_t first) {
  check(ids);
  require(first >= -std::ssize(ids) && first < std::ssize(ids), "there is no position {} among {}", first, ids.size());
  if (first < 0) first += std::ssize(ids);
  Tensor all({DType::f32, {std::ssize(ids) - first, model->vocabulary()}});
  float* out = std::ranges::copy(scores_after(ids.first(first + 1)), all.values<float>().data()).out;
  while (cached.size() < ids.size()) {
    const int64_t start = std::ssize(cached);
    const Tensor& scores = extend(ids, {rows_for(std::ssize(ids) - start, true), true});
    out = std::copy_n(scores.values<float>().data(), (std::ssize(cached) - start) * model->vocabulary(), out);
  }
  return all;
}

std::vector<KernelRecord> Decoder::Core::profile(int64_t positions, int64_t past, int repeats) {
  require(positions > 0 && past >= 0 && past <= context - positions,
          "{} positions after {} others do not fit the context of {}", positions, past, context);
  TokenIds ids(past + positions);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int64_t>(Digest{}.then(i).low % model->vocabulary());
  scores_after(ids);
  const Size size = {rows_for(positions, false), false};
  const auto run = [&](double* seconds) {
    cached.resize(past);
    extend(ids, size, seconds);
  };
  return median_times(chunk_for(size).plan, repeats, run);
}

void Decoder::Core::set_adapter(const std::filesystem::path& path) {
  adapter_ = path.empty() ? LoraAdapter() : LoraAdapter::read(path, *model);
  cached.clear();
  // The old plans keep the packed weights until the new one has them, unless a budget has no room for that.
  const std::map<Size, Chunk> old = planner.budget() ? std::map<Size, Chunk>() : std::move(chunks_);
  chunks_.clear();
  if (planner.budget()) planner.forget_plans();
  chunk_for({1, false});
}

}  // namespace dunnock
