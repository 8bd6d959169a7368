#include "generate/decoder_graph.h"

#include "graph/origins.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace dunnock {
namespace {

using enum DecoderLayer::Part;

class LayerBuilder {
 public:
  explicit LayerBuilder(const DecoderGraph& parts)
      : parts_(parts), model_(parts.model), graph_(parts.turns.graph()), namer_(graph_) {}

  Value norm(Value x, const ConstantPtr& scale) const {
    if (!scale) return x;
    return reshape(rms_norm(reshape(x, {-1, scale->type().elements()}), graph_.add_constant(scale), model_.epsilon),
                   x.shape());
  }

  Value attention(size_t index, Value x) {
    const DecoderLayer& layer = model_.layers[index];
    const Values qkv = project(std::span(layer.linears).first(kOutput), norm(x, layer.attention_norm));
    const auto rotated = [&](Value part, const ConstantPtr& scale) {
      return apply<Rotate>({false}, {norm(part, scale), parts_.turns});
    };
    return parts_.attend(index, rotated(qkv[kQuery], layer.query_norm), rotated(qkv[kKey], layer.key_norm),
                         qkv[kValue]);
  }

  Value finish(const DecoderLayer& layer, Value attended, Value x) {
    x = project({&layer.linears[kOutput], 1}, attended, x)[0];
    const Value normed = norm(x, layer.mlp_norm);
    if (!layer.experts.empty()) return x + mixture(layer, normed);
    const Values inner = project({&layer.linears[kGate], 2}, normed);
    return project({&layer.linears[kDown], 1}, silu(inner[0]) * inner[1], x)[0];
  }

 private:
  Value adapt(const Linear& linear, Value x, Value y) const {
    const auto [a, b] = parts_.lora(linear);
    return a ? dense(dense(x, a) * parts_.lora_scale, b) + y : y;
  }

  // Neighbours with one encoding are one product.
  Values project(std::span<const Linear> linears, Value x, Value addend = {}) {
    Values results;
    while (results.size() < linears.size()) {
      size_t end = results.size();
      namer_.names = {linears[end].name};
      StoredMatrix joined = linears[end++].weights;
      while (end < linears.size() && joined.can_append(linears[end].weights)) joined.append(linears[end++].weights);
      const Value product = stored_matmul(x, joined, addend);
      for (int64_t column = 0; results.size() < end; column += results.back().dim(1)) {
        const Linear& linear = linears[results.size()];
        const Value y = slice(product, 1, column, linear.weights.rows());
        results.push_back(adapt(linear, x, linear.bias ? y + graph_.add_constant(linear.bias) : y));
      }
    }
    namer_.names.clear();
    return results;
  }

  Value mixture(const DecoderLayer& layer, Value x) const {
    const int64_t rows = x.dim(0);
    const int64_t used = model_.experts_used;
    const Values top = top_k(softmax(stored_matmul(x, layer.router)), used, 1);
    const Value shares = model_.normalizes_experts ? top[0] / reduce_sum(top[0], {1}) : top[0];
    const Value choices = reshape(top[1], {-1});
    const Value copies = reshape(broadcast(unsqueeze(x, 1), {rows, used, x.dim(1)}), {rows * used, -1});
    const Value first = expert_matmul(copies, layer.experts[0], choices);
    const Values inner = layer.experts.size() == 2 ? split_evenly(first, 1, 2)
                                                   : Values{first, expert_matmul(copies, layer.experts[1], choices)};
    const Value results = expert_matmul(silu(inner[0]) * inner[1], layer.experts.back(), choices);
    return reshape(reduce_sum(reshape(results, {rows, used, -1}) * unsqueeze(shares, 2), {1}), x.shape());
  }

  const DecoderGraph& parts_;
  const LanguageModel& model_;
  Graph& graph_;
  Namer namer_;
};

}  // namespace

Value DecoderGraph::run(Value x, Value last_row) const {
  LayerBuilder builder(*this);
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const auto wanted = [&](Value all) {
      return last_row && i + 1 == model.layers.size() ? gather(all, last_row, 0) : all;
    };
    x = builder.finish(model.layers[i], wanted(builder.attention(i, x)), wanted(x));
  }
  return builder.norm(x, model.norm);
}

}  // namespace dunnock
