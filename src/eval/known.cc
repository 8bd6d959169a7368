#include "eval/known.h"

#include "eval/evaluate.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// A longer recipe is computed at once, which bounds the depth of recursion and the work that is repeated.
constexpr int kMaxDeferredSteps = 48;

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  return {tensor.type().with_shape(shape), tensor.data(), tensor.owner()};
}

std::vector<Tensor> compute(const Constant::Source& recipe, const Types& types) {
  std::vector<Tensor> tensors;
  tensors.reserve(recipe.inputs.size());
  for (const ConstantPtr& input : recipe.inputs) tensors.push_back(input->get());
  if (recipe.op->as<Reshape>()) return {reshaped(tensors[0], types[0].shape)};
  return recipe.op->is_composite() ? evaluate(recipe.op, tensors) : evaluate_primitive(*recipe.op, tensors, types);
}

int steps_of(const Constant::Source& recipe) {
  int steps = 1;
  for (const ConstantPtr& input : recipe.inputs) steps += input->steps();
  return steps;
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
  const bool is_small = node.output_count() == 1 && node.output().elements() <= Constant::kSmallElements;
  if (is_small && node.as<Reshape>()) {
    return node.folded.push_back(Constant::of(reshaped(ready_constant(node.input(0))->get(), node.output().shape())));
  }
  Constant::Source recipe = {.op = node.shared_op()};
  recipe.inputs.reserve(node.inputs().size());
  for (const Value input : node.inputs()) recipe.inputs.push_back(ready_constant(input));
  if (is_small) return node.folded.push_back(Constant::of(compute(recipe, node.output_types())[0]));

  Digest identity = node.op().identity();
  for (const ConstantPtr& input : recipe.inputs) identity = identity.then(input->identity());
  const int steps = steps_of(recipe);
  if (steps > kMaxDeferredSteps) {
    for (const Tensor& ready : compute(recipe, node.output_types()))
      node.folded.push_back(std::make_shared<Constant>(ready, identity.then(static_cast<int>(node.folded.size()))));
    return;
  }
  if (node.output_count() == 1)
    return node.folded.push_back(deferred(node.output().type(), identity, std::move(recipe)));
  const auto source = std::make_shared<const Constant::Source>(std::move(recipe));
  for (int i = 0; i < node.output_count(); ++i) {
    auto get = [source, types = node.output_types(), i] { return compute(*source, types)[i]; };
    node.folded.push_back(std::make_shared<Constant>(node.output(i).type(), identity.then(i), std::move(get), steps));
  }
}

}  // namespace

ConstantPtr deferred(const TensorType& type, Digest identity, Constant::Source recipe) {
  const auto source = std::make_shared<const Constant::Source>(std::move(recipe));
  const auto get = [source, type] { return compute(*source, {type})[0]; };
  return std::make_shared<Constant>(type, identity, get, steps_of(*source), source);
}

ConstantPtr constant_of(Value value) {
  if (is_ready(value)) return ready_constant(value);
  if (const auto* stored = produced_by<ConstantOp>(value)) return stored->constant;
  Nodes pending;
  pending.reserve(16);
  pending.push_back(&value.producer());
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
