// Classification losses.
#include "formats/onnx/operator.h"
#include "ops/indexing.h"

namespace dunnock::onnx {
namespace {

Value negative_log_likelihood(const Call& n, Value log_probabilities) {
  Value labels = cast(n.input(1), DType::i64);
  Value weights = broadcast(scalar_like(cast(labels, log_probabilities.dtype()), 1), labels.shape());
  Value ignored;
  if (n.has("ignore_index")) {
    ignored = equal(labels, scalar_like(labels, static_cast<double>(n.integer("ignore_index"))));
    labels = select(ignored, scalar_like(labels, 0), labels);
  }
  if (n.optional(2)) weights = gather(n.input(2), labels, 0);
  Value losses = -squeeze(gather_elements(log_probabilities, unsqueeze(labels, 1), 1), 1) * weights;
  for (Value* term : {&losses, &weights}) *term = ignored ? select(ignored, scalar_like(*term, 0), *term) : *term;
  const auto total = [](Value x) { return reshape(reduce_sum(x, Dims::iota(x.rank())), {}); };
  const int reduction = n.choice("reduction", {"mean", "sum", "none"});
  return reduction == 0 ? total(losses) / total(weights) : reduction == 1 ? total(losses) : losses;
}

Values softmax_cross_entropy(const Call& n) {
  const Value log_probabilities = log_softmax(n.input(0), 1);
  return {negative_log_likelihood(n, log_probabilities), log_probabilities};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", [](const Call& n) { return negative_log_likelihood(n, n.input(0)); },
       "ignore_index reduction"},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, "ignore_index reduction"},
  };
}

}  // namespace dunnock::onnx
