#include "train/language_step.h"

#include <cmath>

#include "ops/constants.h"
#include "ops/update.h"
#include "passes/autodiff.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// The tokens whose scores exist at one time.
constexpr int64_t kTokensAtOnce = 2048;

struct Prediction {
  Value log_total;  // Of the exponentials of all scores.
  Value mean_row;   // The head's rows, weighted by their probabilities. It is the gradient of `log_total`.
};

// Goes through the vocabulary a part at a time, and rescales its sums whenever the top score rises.
Prediction predict(Value hidden, const StoredMatrix& head) {
  Value top;
  Value total;
  Value rows;
  for (int64_t first = 0; first < head.rows(); first += kTokensAtOnce) {
    const StoredMatrix part = head.part({first, std::min(first + kTokensAtOnce, head.rows())});
    const Value scores = stored_matmul(hidden, part);
    const Value next_top = top ? maximum(top, reduce_max(scores, {1})) : reduce_max(scores, {1});
    const Value weights = exp(scores - next_top);
    const Value kept = top ? exp(top - next_top) : Value();
    total = top ? total * kept + reduce_sum(weights, {1}) : reduce_sum(weights, {1});
    rows = stored_matmul(weights, part, top ? rows * kept : Value(), true);
    top = next_top;
  }
  return {top + log(total), rows / total};
}

}  // namespace

Types LanguageStep::inputs() const {
  Types types = {{DType::f32, {rows, model.width()}},
                 {DType::f32, {rows, model.head_size}},
                 {DType::f32, {rows, model.width()}},
                 {DType::f32, {rows, 1}}};
  for (int copy = 0; copy < (learns ? 2 : 1); ++copy) {
    for (const Linear* linear : targets) {
      types.push_back({DType::f32, {rank, linear->weights.columns()}});
      types.push_back({DType::f32, {linear->weights.rows(), rank}});
    }
  }
  return types;
}

void LanguageStep::build(Graph& graph) const {
  Values in;
  for (const TensorType& type : inputs())
    in.push_back(graph.add_input(std::to_string(in.size()), type,
                                 in.size() >= kFirstFactor && in.size() < kFirstFactor + 2 * targets.size()));
  const Inputs factors = Inputs(in).subspan(kFirstFactor, 2 * targets.size());
  const auto lora = [&](const Linear& linear) -> std::pair<Value, Value> {
    const size_t i = std::ranges::find(targets, &linear) - targets.begin();
    return i < targets.size() ? std::pair(factors[2 * i], factors[2 * i + 1]) : std::pair<Value, Value>();
  };
  const Value mask = tabulate(graph, {DType::f32, {1, 1, rows, rows}}, Digest{}.then("causal mask"),
                              [n = rows](int64_t i) { return i % n <= i / n ? 0 : -INFINITY; });
  const auto attend = [&](size_t, Value q, Value k, Value v) {
    const auto for_each_head = [&](Value x) {
      const Shape grouped = {rows, model.cache_heads, 1, model.head_size};
      return reshape(broadcast(reshape(x, grouped), grouped.with(2, model.heads / model.cache_heads)), {1, rows, -1});
    };
    return reshape(attention(unsqueeze(q, 0), for_each_head(k), for_each_head(v), model.heads,
                             1 / std::sqrt(static_cast<float>(model.head_size)), mask),
                   q.shape());
  };
  const Value hidden = DecoderGraph{model, in[kTurns], attend, lora, scale}.run(in[kEmbeddings]);
  const Prediction prediction = predict(hidden, model.head);
  const Value losses = prediction.log_total - reduce_sum(hidden * in[kWanted], {1});
  graph.add_output("loss", reduce_sum(losses * in[kShares], {0}));
  if (learns) {
    const Value seed = (prediction.mean_row - in[kWanted]) * in[kShares];
    const Values gradients = differentiate({&hidden, 1}, {&seed, 1}, factors);
    for (size_t i = factors.size(); i-- > 0;) {
      const Value sum = in[kFirstFactor + factors.size() + i];
      graph.add_output(std::to_string(i), assign(sum, sum + gradients[i]));
    }
  }
  optimize(graph);
}

}  // namespace dunnock
