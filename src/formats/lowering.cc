#include "formats/lowering.h"

#include "core/check.h"
#include "core/element.h"
#include "eval/known.h"
#include "ops/constants.h"

namespace dunnock {
namespace {

Value single(Value value) {
  require(value.elements() == 1, "expected one number, but got {}", value.type());
  return value;
}

}  // namespace

Tensor Lowering::known(Value value) {
  if (!is_constant(value)) unsupported("a shape depends on the content of an input, which is not supported");
  return constant_of(value)->get();
}

std::vector<int64_t> Lowering::known_integers(Value value) {
  return to_vector<int64_t>(known(value));
}

std::vector<double> Lowering::known_numbers(Value value) {
  return to_vector<double>(known(value));
}

int64_t Lowering::known_integer(Value value) {
  return known_integers(single(value))[0];
}

double Lowering::known_number(Value value) {
  return known_numbers(single(value))[0];
}

Value arange(Lowering& lowering, Value start, Value limit, Value step) {
  const DType wide = is_float(start.dtype()) ? DType::f64 : DType::i64;
  const Value first = cast(reshape(start, {}), wide);
  const Value stride = cast(reshape(step, {}), wide);
  const double distance = lowering.known_number(cast(limit, wide) - first);
  const double count = std::ceil(distance / lowering.known_number(stride));
  require(std::isfinite(count), "the range has no finite length");
  const Value steps = iota(lowering.graph(), convert<int64_t>(std::max(count, 0.0)));
  return cast(first + cast(steps, wide) * stride, start.dtype());
}

}  // namespace dunnock
