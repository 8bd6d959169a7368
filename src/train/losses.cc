#include "train/losses.h"

#include "train/optimizer.h"

#include <cfloat>

#include "core/axes.h"
#include "core/check.h"
#include "core/element.h"
#include "core/settings.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// An output has a few views and quantisations after its last layer.
constexpr int kMaxSteps = 16;

Value mean(Value x) {
  return total(x) / static_cast<double>(x.elements());
}

// Axes of size 1 after the batch do not count.
bool fits(const Shape& a, const Shape& b) {
  const auto essence = [](const Shape& shape) {
    Shape kept = {shape.empty() ? 1 : shape[0]};
    for (int axis = 1; axis < shape.size(); ++axis) kept = shape[axis] != 1 ? kept + Dims{shape[axis]} : kept;
    return kept;
  };
  return essence(a) == essence(b);
}

Value label_like(Value scores, Value label) {
  require(fits(label.shape(), scores.shape()), "the labels are {}, but the output is {}", label.shape(),
          scores.shape());
  return reshape(cast(label, DType::f32), scores.shape());
}

int class_axis(const Loss& loss, Value scores, Value label, bool is_soft) {
  const Shape& shape = scores.shape();
  if (loss.class_axis) return normalize_axis(*loss.class_axis, shape.size());
  const int last = shape.size() - 1;
  const auto can_be = [&](int axis) {
    return shape[axis] > 1 && (is_soft || fits(label.shape(), shape.with(axis, 1)));
  };
  const bool is_second = last > 1 && can_be(1);
  require(!is_second || !can_be(last),
          "either the second or the last axis of the output {} could hold the classes; set class_axis", shape);
  return is_second ? 1 : last;
}

// x * y, where a 0 in x wins over an infinity in y.
Value weighted(Value x, Value y) {
  return x * select(equal(x, scalar_like(x, 0)), scalar_like(y, 0), y);
}

Value best_class(Value x) {
  return cast(reduce(ReduceKind::arg_max, x, {-1}), DType::f32);
}

LossTerm cross_entropy(const Loss& loss, Value scores, Value label) {
  require(scores.rank() >= 2, "cross-entropy needs an output with a batch and classes, not {}", scores.shape());
  const bool is_soft = is_float(label.dtype()) && fits(label.shape(), scores.shape());
  const int axis = class_axis(loss, scores, label, is_soft);
  const int64_t classes = scores.dim(axis);
  require(classes > 1, "the output {} has one class; use binary_cross_entropy", scores.shape());
  require(is_soft || fits(label.shape(), scores.shape().with(axis, 1)),
          "the labels are {}, but the output {} needs the number of a class in the shape {}", label.shape(),
          scores.shape(), without_axes(scores.shape(), {axis}));
  require(loss.class_weights.empty() || std::ssize(loss.class_weights) == classes,
          "there are {} class weights for {} classes", loss.class_weights.size(), classes);
  const auto as_rows = [&](Value x) { return reshape(move_axis(x, axis, -1), {-1, classes}); };
  const Value logits = as_rows(scores);
  const Value one = scalar_like(logits, 1);
  const Value weights =
      loss.class_weights.empty() ? one : scores.graph().add_constant(Tensor::from({1, classes}, loss.class_weights));

  Value truth = is_soft ? as_rows(label_like(scores, label)) : Value();
  const Value numbers = is_soft ? best_class(truth) : reshape(cast(label, DType::f32), {-1, 1});
  const Value counts = is_soft ? broadcast(one, numbers.shape())
                               : 1 - cast(equal(numbers, one * static_cast<double>(loss.ignore_index)), DType::f32);
  if (!is_soft) truth = select(equal(numbers, cast(iota(scores.graph(), classes, 1, 2), DType::f32)), counts, one * 0);
  const Value targets =
      (truth * (1 - loss.label_smoothing) + counts * (loss.label_smoothing / static_cast<double>(classes))) * weights;
  const Value mass = total(is_soft || loss.class_weights.empty() ? counts : truth * weights);
  return {-total(weighted(targets, log_softmax(logits))) / maximum(mass, scalar_like(mass, FLT_MIN)),
          total(select(equal(best_class(logits), numbers), counts, one * 0)), total(counts), is_soft ? 0 : classes};
}

Value peel(Value x, bool drops_softmax, bool drops_sigmoid, int steps) {
  const auto further = [&](Value inner) { return peel(inner, drops_softmax, drops_sigmoid, steps - 1); };
  const auto* softmax = produced_by<Softmax>(x);
  if (steps == 0) return x;
  if (produced_by<Reshape>(x)) return reshape(further(operand(x)), x.shape());
  if (const auto* op = produced_by<Transpose>(x)) return transpose(further(operand(x)), op->order);
  if (produced_by<Quantize>(x)) return further(operand(x));
  if (produced_by<Dequantize>(x) || produced_by<Cast>(x))
    return is_float(further(operand(x)).dtype()) ? further(operand(x)) : x;
  const bool is_dropped =
      softmax != nullptr ? drops_softmax && !softmax->logarithmic : drops_sigmoid && is_unary(x, UnaryKind::sigmoid);
  return is_dropped ? peel(operand(x), false, false, steps - 1) : x;
}

}  // namespace

void validate(const Loss& loss) {
  const std::vector<std::string> kinds = {"cross_entropy", "binary_cross_entropy", "mse", "l1", "kl", "output"};
  require(std::ranges::contains(kinds, loss.kind), "the loss '{}' is none of {}{}", loss.kind, join(kinds),
          suggestion(loss.kind, kinds));
  require(std::isfinite(loss.weight), "the weight of a loss cannot be {}", loss.weight);
  require(loss.label_smoothing >= 0 && loss.label_smoothing <= 1, "label_smoothing must be from 0 to 1, not {}",
          loss.label_smoothing);
  require(std::ranges::all_of(loss.class_weights, [](float weight) { return weight >= 0 && std::isfinite(weight); }),
          "class weights must be finite, and 0 or more");
  require(loss.kind == "cross_entropy" || (loss.label_smoothing == 0 && loss.class_weights.empty()),
          "label_smoothing and class_weights are for cross_entropy, not {}", loss.kind);
}

Value scores_for(const Loss& loss, Value output) {
  const Value scores =
      peel(output, loss.kind == "cross_entropy" || loss.kind == "kl", loss.kind == "binary_cross_entropy", kMaxSteps);
  require(is_float(scores.dtype()) && scores.elements() > 0, "a loss cannot be taken of {}", scores.type());
  return cast(scores, DType::f32);
}

LossTerm add_loss(const Loss& loss, Value scores, Value label) {
  if (loss.kind == "output") return {mean(scores)};
  if (loss.kind == "cross_entropy") return cross_entropy(loss, scores, label);
  const Value y = label_like(scores, label);
  if (loss.kind == "mse") return {mean(square(scores - y))};
  if (loss.kind == "l1") return {mean(abs(scores - y))};
  if (loss.kind == "kl") {
    const int axis = class_axis(loss, scores, label, true);
    return {total(weighted(y, log(y) - log_softmax(scores, axis))) / static_cast<double>(scores.dim(0))};
  }
  const auto is_positive = [](Value x) {
    return select(less(scalar_like(x, 0), x), scalar_like(x, 1), scalar_like(x, 0));
  };
  return {mean(softplus(scores) - scores * y), total(1 - abs(is_positive(scores) - is_positive(y - 0.5))),
          full(y.graph(), DType::f32, {}, static_cast<double>(y.elements()))};
}

double mass_of(const Loss& loss, int64_t classes, const Tensor& label) {
  if (classes == 0) return static_cast<double>(label.elements());
  double mass = 0;
  for (const int64_t number : to_vector<int64_t>(label))
    mass += number == loss.ignore_index ? 0 : loss.class_weights.empty() ? 1 : loss.class_weights[number];
  return mass;
}

std::optional<LabelFault> find_fault(const Loss& loss, int64_t classes, const Tensor& label) {
  const bool is_share = classes == 0 && loss.kind != "mse" && loss.kind != "l1";
  for (int64_t i = 0, count = label.elements(); i < count; ++i) {
    const auto value = load_element<double>(label.dtype(), label.data(), i);
    const bool is_class = value == static_cast<double>(loss.ignore_index) ||
                          (value >= 0 && value < static_cast<double>(classes) && value == std::floor(value));
    if (classes > 0 ? is_class : is_share ? value >= 0 && value <= 1 + 1e-6 : std::isfinite(value)) continue;
    const std::string wanted = classes > 0 ? text("one of the classes 0 to {}", classes - 1)
                               : is_share  ? "from 0 to 1"
                                           : "finite";
    return LabelFault{label.shape().empty() ? 0 : i / (count / label.shape()[0]),
                      text("the label {} is not {}", value, wanted)};
  }
  return std::nullopt;
}

}  // namespace dunnock
