#include "ops/random.h"

#include <numbers>

#include "eval/evaluate.h"

namespace dunnock {
namespace {

// Each bit of the result depends on each of x. The factors are those of MurmurHash3's finaliser.
uint32_t scramble(uint32_t x) {
  x = (x ^ x >> 16) * 0x85ebca6b;
  x = (x ^ x >> 13) * 0xc2b2ae35;
  return x ^ x >> 16;
}

void eval_random(const Random& op, Arrays in, Arrays out) {
  std::array<uint32_t, 2> key{};
  const int64_t count = out[0].elements();
  const int64_t first = in[0].elements() > 1 ? in[0].get<int64_t>(1) * count : 0;
  for (int64_t i = first; i < first + count; ++i) {
    if (i == first || i % (1 << Random::kStretchBits) == 0) key = op.key(in[0].get<int64_t>(0), i);
    const uint32_t bits = scramble(scramble(static_cast<uint32_t>(i) ^ key[0]) + key[1]);
    const double u = (bits >> 8) * 0x1p-24;
    const double v = (scramble(bits + key[0]) >> 8) * 0x1p-24;
    out[0].set(i - first,
               op.is_normal ? std::sqrt(-2 * std::log1p(-u)) * std::cos(2 * std::numbers::pi * v) : u);  // Box-Muller.
  }
}

}  // namespace

EvaluatorRows random_evaluators() {
  return {evaluator<Random, eval_random>()};
}

}  // namespace dunnock
