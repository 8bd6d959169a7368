#include "ops/custom.h"

#include "eval/evaluate.h"

namespace dunnock {
namespace {

void eval_custom(const Custom& op, Arrays in, Arrays out) {
  std::vector<dnk_tensor> all;
  for (const Arrays arrays : {in, out}) {
    for (const Array& array : arrays) all.push_back({to_c(*array.type), array.data});
  }
  op.run(std::span(all).first(in.size()), std::span(all).last(out.size()));
}

}  // namespace

EvaluatorRows custom_evaluators() {
  return {evaluator<Custom, eval_custom>()};
}

}  // namespace dunnock
