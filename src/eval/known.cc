#include "eval/known.h"

#include "eval/evaluate.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// A longer recipe is computed at once, which bounds the depth of recursion and the work that is repeated.
constexpr int kMaxDeferredSteps = 48;

std::vector<Tensor> compute(const OpPtr& op, const std::vector<ConstantPtr>& inputs) {
  std::vector<Tensor> tensors;
  for (const ConstantPtr& input : inputs) tensors.push_back(input->get());
  if (const auto* reshaped = op->as<Reshape>()) {
    return {Tensor(tensors[0].type().with_shape(reshaped->shape), tensors[0].data(), tensors[0].owner())};
  }
  return evaluate(op, tensors);
}

bool is_ready(Value value) {
  return value.shape().contains(0) || !value.producer().folded.empty();
}

ConstantPtr ready_constant(Value value) {
  return value.shape().contains(0) ? Constant::of(Tensor(value.type())) : value.producer().folded[value.index()];
}

// The node's inputs are ready.
std::vector<ConstantPtr> fold(const Node& node) {
  if (const auto* stored = node.as<ConstantOp>()) return {stored->constant};
  std::vector<ConstantPtr> inputs;
  int steps = 1;
  for (const Value input : node.inputs()) {
    inputs.push_back(ready_constant(input));
    steps += inputs.back()->steps();
  }
  std::vector<ConstantPtr> results;
  if (node.output_count() == 1 && node.output().elements() <= Constant::kSmallElements) {
    return {Constant::of(compute(node.shared_op(), inputs)[0])};
  }
  Digest recipe = node.op().identity();
  for (const ConstantPtr& input : inputs) recipe = recipe.then(input->identity());
  const std::vector<Tensor> ready =
      steps > kMaxDeferredSteps ? compute(node.shared_op(), inputs) : std::vector<Tensor>();
  for (int i = 0; i < node.output_count(); ++i) {
    std::function<Tensor()> get = [op = node.shared_op(), inputs, i] { return compute(op, inputs)[i]; };
    if (!ready.empty()) get = [tensor = ready[i]] { return tensor; };
    results.push_back(
        std::make_shared<Constant>(node.output(i).type(), recipe.then(i), get, ready.empty() ? steps : 0));
  }
  return results;
}

}  // namespace

ConstantPtr constant_of(Value value) {
  Nodes pending;
  if (!is_ready(value)) pending.push_back(&value.producer());
  while (!pending.empty()) {
    Node& node = *pending.back();
    const size_t waiting = pending.size();
    for (const Value input : node.inputs()) {
      if (!is_ready(input)) pending.push_back(&input.producer());
    }
    if (pending.size() > waiting) continue;
    if (node.folded.empty()) node.folded = fold(node);
    pending.pop_back();
  }
  return ready_constant(value);
}

std::optional<double> scalar_of(Value value) {
  if (!value || !is_constant(value) || value.elements() != 1) return std::nullopt;
  return load_element<double>(value.dtype(), constant_of(value)->get().data(), 0);
}

}  // namespace dunnock
