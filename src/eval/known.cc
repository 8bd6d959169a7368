#include "eval/known.h"

#include "eval/evaluate.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// A longer recipe is computed at once, which bounds the depth of recursion and the work that is repeated.
constexpr int kMaxDeferredSteps = 48;

std::vector<Tensor> compute(const OpPtr& op, const std::vector<ConstantPtr>& inputs, const Types& types) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const ConstantPtr& input : inputs) tensors.push_back(input->get());
  if (const auto* reshaped = op->as<Reshape>()) {
    return {Tensor(tensors[0].type().with_shape(reshaped->shape), tensors[0].data(), tensors[0].owner())};
  }
  return op->is_composite() ? evaluate(op, tensors) : evaluate_primitive(*op, tensors, types);
}

bool is_ready(Value value) {
  return value.shape().contains(0) || !value.producer().folded.empty();
}

ConstantPtr ready_constant(Value value) {
  return value.shape().contains(0) ? Constant::of(Tensor(value.type())) : value.producer().folded[value.index()];
}

// The node's inputs are ready.
void fold(Node& node) {
  if (const auto* stored = node.as<ConstantOp>()) return node.folded.push_back(stored->constant);
  std::vector<ConstantPtr> inputs;
  int steps = 1;
  for (const Value input : node.inputs()) {
    inputs.push_back(ready_constant(input));
    steps += inputs.back()->steps();
  }
  const Types types = node.output_types();
  if (types.size() == 1 && types[0].elements() <= Constant::kSmallElements) {
    return node.folded.push_back(Constant::of(compute(node.shared_op(), inputs, types)[0]));
  }
  Digest recipe = node.op().identity();
  for (const ConstantPtr& input : inputs) recipe = recipe.then(input->identity());
  const std::vector<Tensor> ready =
      steps > kMaxDeferredSteps ? compute(node.shared_op(), inputs, types) : std::vector<Tensor>();
  for (int i = 0; i < node.output_count(); ++i) {
    std::function<Tensor()> get = [op = node.shared_op(), inputs, types, i] { return compute(op, inputs, types)[i]; };
    if (!ready.empty()) get = [tensor = ready[i]] { return tensor; };
    node.folded.push_back(std::make_shared<Constant>(types[i], recipe.then(i), get, ready.empty() ? steps : 0));
  }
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
    if (node.folded.empty()) fold(node);
    pending.pop_back();
  }
  return ready_constant(value);
}

std::optional<double> scalar_of(Value value) {
  if (!value || !is_constant(value) || value.elements() != 1) return std::nullopt;
  return load_element<double>(value.dtype(), constant_of(value)->get().data(), 0);
}

}  // namespace dunnock
