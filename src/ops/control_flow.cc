#include "ops/control_flow.h"

namespace dunnock {

Types output_types(const Graph& graph) {
  Types types;
  for (const Node* output : graph.outputs()) types.push_back(output->input(0).type());
  return types;
}

Types If::infer(Inputs) const {
  return output_types(*branches[0]);
}

Types Loop::infer(Inputs) const {
  Types types = output_types(*body);
  types.erase(types.begin());
  for (TensorType& collected : std::span(types).subspan(carried)) collected.shape = Dims{limit} + collected.shape;
  types.push_back({DType::i64, {}});
  return types;
}

}  // namespace dunnock
