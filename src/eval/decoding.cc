#include "ops/decoding.h"

#include "core/axes.h"
#include "eval/evaluate.h"
#include "ops/indexing.h"

namespace dunnock {
namespace {

void eval_expert_matmul(const ExpertMatMul& op, Arrays in, Arrays out) {
  const int64_t depth = in[0].shape()[1];
  const int64_t columns = out[0].shape()[1];
  for (int64_t row = 0; row < out[0].shape()[0]; ++row) {
    const StoredMatrix& matrix = (*op.experts)[checked_index(in[1].get<int64_t>(row), std::ssize(*op.experts))];
    const Tensor decoded = matrix.decoded({matrix.rows(), matrix.columns()})->get();
    const std::span<const float> weights = decoded.values<float>();
    for (int64_t column = 0; column < columns; ++column) {
      double total = 0;
      for (int64_t k = 0; k < depth; ++k)
        total +=
            in[0].get<double>(row * depth + k) * weights[op.is_backward ? k * columns + column : column * depth + k];
      out[0].set(row * columns + column, total);
    }
  }
}

void eval_cached_attention(const CachedAttention& op, Arrays in, Arrays out) {
  using enum CachedAttention::Input;
  const Shape& cache = in[kKeyCache].shape();
  const int64_t size = op.head_size;
  const int64_t heads = out[0].shape()[1] / size;
  const Range span = CachedAttention::positions_of(in[kSpan].data, out[0].shape()[0], cache[1]);
  const auto at = [&](int64_t head, int64_t position) { return (head * cache[1] + position) * cache[2]; };
  for (int64_t i = 0; i < span.size() * cache[0] * size; ++i) {
    const int64_t place = at(i / size % cache[0], span.begin + i / size / cache[0]) + i % size;
    in[kKeyCache].set(place, in[kKeys].get<double>(i));
    in[kValueCache].set(place, in[kValues].get<double>(i));
  }
  std::fill_n(out[0].data, out[0].type->bytes(), std::byte{0});
  for (int64_t query = 0; query < span.size() * heads; ++query) {
    const int64_t head = query % heads / (heads / cache[0]);
    std::vector<double> weights(span.begin + query / heads + 1);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      for (int64_t i = 0; i < size; ++i)
        weights[key] +=
            in[kQueries].get<double>(query * size + i) * in[kKeyCache].get<double>(at(head, key) + i) / std::sqrt(size);
    }
    const double top = std::ranges::max(weights);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - top);
    for (int64_t i = 0; i < size; ++i) {
      double sum = 0;
      for (int64_t key = 0; key < std::ssize(weights); ++key)
        sum += weights[key] * in[kValueCache].get<double>(at(head, key) + i);
      out[0].set(query * size + i, sum / total);
    }
  }
}

}  // namespace

EvaluatorRows decoding_evaluators() {
  return {evaluator<ExpertMatMul, eval_expert_matmul>(), evaluator<CachedAttention, eval_cached_attention>()};
}

}  // namespace dunnock
