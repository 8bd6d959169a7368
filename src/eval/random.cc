#include "ops/random.h"

#include <numbers>

#include "eval/evaluate.h"

namespace dunnock {
namespace {

void eval_random(const Random& op, Arrays in, Arrays out) {
  const Digest stream = Digest{}.then(op.seed, in[0].get<int64_t>(0));
  for (int64_t i = 0, count = out[0].elements(); i < count; ++i) {
    const Digest bits = stream.then(i);
    const double u = static_cast<double>(bits.low >> 40) * 0x1p-24;
    const double v = static_cast<double>(bits.high >> 40) * 0x1p-24;
    out[0].set(i,
               op.is_normal ? std::sqrt(-2 * std::log1p(-u)) * std::cos(2 * std::numbers::pi * v) : u);  // Box-Muller.
  }
}

}  // namespace

EvaluatorRows random_evaluators() {
  return {evaluator<Random, eval_random>()};
}

}  // namespace dunnock
