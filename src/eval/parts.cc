#include "eval/parts.h"

#include "core/axes.h"
#include "dunnock/ops.h"
#include "eval/known.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// A decomposition keeps all its inner results.
constexpr int64_t kCompositeResults = 5;
constexpr int64_t kRunBytes = 128 << 10;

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

constexpr int kAllOfIt = -1;

// The axis of an op's input that an axis of its result follows. Nothing if a part of the result cannot be had alone.
std::optional<int> source_axis(const Op& op, const Shape& input, const Shape& result, int axis) {
  if (const auto* transpose = op.as<Transpose>()) return static_cast<int>(transpose->order[axis]);
  if (op.is_elementwise()) return input.size() > axis && input[axis] > 1 ? axis : kAllOfIt;
  for (int own = 0; op.as<Reshape>() && own < input.size(); ++own) {
    if (input[own] == result[axis] && input.product(0, own) == result.product(0, axis)) return own;
  }
  return std::nullopt;
}

// True if a part takes one read from each stored tensor.
bool has_quick_parts(const Constant& whole, int axis) {
  const Shape& shape = whole.type().shape;
  if (whole.is_in_file()) return shape.product(0, axis) == 1;
  if (whole.source() == nullptr) return whole.is_resident();
  return std::ranges::all_of(whole.source()->inputs, [&](const ConstantPtr& input) {
    const std::optional<int> own = source_axis(*whole.source()->op, input->type().shape, shape, axis);
    return own && (own == kAllOfIt || has_quick_parts(*input, *own));
  });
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
    const std::optional<int> own = source_axis(*recipe->op, input->type().shape, shape, axis);
    const ConstantPtr part = !own ? nullptr : own == kAllOfIt ? input : part_of(input, *own, range);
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

const void* RowReader::all() {
  if (elements_ == nullptr) elements_ = (part_ = constant_->get()).data();
  return elements_;
}

const void* RowReader::rows(Range wanted) {
  const TensorType& type = constant_->type();
  const int64_t row_bytes = type.bytes() / type.shape[0];
  if (held_.empty() && (type.bytes() < 2 * kRunBytes || constant_->is_resident() || !has_quick_parts(*constant_, 0)))
    all();
  if (elements_ != nullptr) return static_cast<const std::byte*>(elements_) + wanted.begin * row_bytes;
  if (wanted.begin < held_.begin || wanted.end > held_.end) {
    const int64_t count = std::max(kRunBytes / row_bytes / wanted.size(), int64_t{1}) * wanted.size();
    held_ = {wanted.begin, std::min(wanted.begin + count, type.shape[0])};
    part_ = {};
    part_ = part_of(constant_, 0, held_)->get();
  }
  return part_.data() + (wanted.begin - held_.begin) * row_bytes;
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
