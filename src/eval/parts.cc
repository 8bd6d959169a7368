#include "eval/parts.h"

#include "core/axes.h"
#include "dunnock/ops.h"
#include "eval/known.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// A decomposition keeps all its inner results.
constexpr int64_t kCompositeResults = 5;

ConstantPtr part_of_file(const Constant& whole, int axis, Range range) {
  const TensorType type = whole.type().with_shape(whole.type().shape.with(axis, range.size()));
  const AroundAxis around(whole.type().shape, axis);
  const int64_t inner = around.inner * static_cast<int64_t>(size_of(type.dtype));
  const auto read = [=, source = *whole.source()] {
    Tensor part(type);
    for (int64_t row = 0; row < around.outer; ++row) {
      source.file.read(source.bytes.substr((row * around.length + range.begin) * inner, range.size() * inner),
                       part.data() + row * range.size() * inner);
    }
    return part;
  };
  return std::make_shared<Constant>(type, whole.identity().then("part", axis, range.begin, range.end), read);
}

// The part of an op's input that a part of its result needs.
ConstantPtr needed_part(const Op& op, const ConstantPtr& input, const Shape& result, int axis, Range range) {
  const Shape& shape = input->type().shape;
  if (const auto* transpose = op.as<Transpose>())
    return part_of(input, static_cast<int>(transpose->order[axis]), range);
  if (op.is_elementwise()) return shape.size() > axis && shape[axis] > 1 ? part_of(input, axis, range) : input;
  for (int own = 0; op.as<Reshape>() && own < shape.size(); ++own) {
    if (shape[own] == result[axis] && shape.product(0, own) == result.product(0, axis))
      return part_of(input, own, range);
  }
  return nullptr;
}

}  // namespace

ConstantPtr part_of(const ConstantPtr& whole, int axis, Range range) {
  if (whole->is_in_file()) return part_of_file(*whole, axis, range);
  Graph graph;
  if (whole->is_resident()) return constant_of(slice(graph.add_constant(whole), axis, range.begin, range.size()));
  const Constant::Source* recipe = whole->source();
  if (recipe == nullptr) return nullptr;
  const Shape& shape = whole->type().shape;
  Values inputs;
  for (const ConstantPtr& input : recipe->inputs) {
    const ConstantPtr part = needed_part(*recipe->op, input, shape, axis, range);
    if (!part) return nullptr;
    inputs.push_back(graph.add_constant(part));
  }
  return constant_of(recipe->op->as<Reshape>() ? reshape(inputs[0], shape.with(axis, range.size()))
                                               : graph.add(recipe->op, inputs).output());
}

ConstantPtr in_parts(const ConstantPtr& whole, int64_t elements) {
  if (whole->is_resident() || whole->type().elements() <= elements) return whole;
  return std::make_shared<Constant>(
      whole->type(), whole->identity(),
      [=] {
        Tensor all(whole->type());
        std::byte* out = all.data();
        for (int64_t done = 0; done < all.elements(); done += elements)
          out = std::ranges::copy(part_of(whole, 0, {done, std::min(done + elements, all.elements())})->get().bytes(),
                                  out)
                    .out;
        return all;
      },
      whole->steps());
}

int64_t working_bytes(const Constant& constant) {
  const Constant::Source* source = constant.source();
  if (source == nullptr || !source->op)
    return source == nullptr && constant.is_resident() ? 0 : constant.type().bytes();
  const int64_t results = source->op->as<Reshape>() ? 0 : source->op->is_composite() ? kCompositeResults : 1;
  int64_t bytes = results * constant.type().bytes();
  for (const ConstantPtr& input : source->inputs) bytes += working_bytes(*input);
  return bytes;
}

}  // namespace dunnock
