#include "ops/control_flow.h"

namespace dunnock {

Types If::infer(Inputs) const {
  return branches[0]->output_types();
}

Types Loop::infer(Inputs) const {
  Types types = body->output_types();
  types.erase(types.begin());
  for (TensorType& collected : std::span(types).subspan(carried)) collected.shape = Dims{limit} + collected.shape;
  types.push_back({DType::i64, {}});
  return types;
}

}  // namespace dunnock
