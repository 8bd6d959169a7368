#include "runtime/growing_past.h"

#include <bit>
#include <cstring>

#include "ops/movement.h"

namespace dunnock {
namespace {

// Shorter pasts get exact plans, since an axis of size 0 or 1 is lowered differently.
constexpr int64_t kShortest = 2;
constexpr int64_t kFirstCapacity = 32;
// Past this, the extra copies cost more than a new plan.
constexpr int64_t kLargestCapacity = 1024;

// Exporters may put an empty cache in front of the past.
Value without_empty_parts(Value value) {
  while (produced_by<Concat>(value) && value.producer().inputs().size() == 2 &&
         is_constant(value.producer().input(0))) {
    value = value.producer().input(1);
  }
  return value;
}

}  // namespace

std::vector<int> find_pasts(const Graph& graph) {
  std::vector<int> axes(graph.inputs().size(), -1);
  for (const Node* output : graph.outputs()) {
    const auto* op = produced_by<Concat>(output->input(0));
    if (op == nullptr) continue;
    const Node* past = &without_empty_parts(output->input(0).producer().input(0)).producer();
    if (const auto found = std::ranges::find(graph.inputs(), past); found != graph.inputs().end())
      axes[found - graph.inputs().begin()] = op->axis;
  }
  return axes;
}

std::optional<Growth> Growth::of(const std::vector<int>& pasts, const std::vector<TensorInfo>& declared,
                                 std::span<const Tensor> arguments) {
  const auto is_open = [&](size_t i, int axis) {
    return axis >= 0 && i < declared.size() && arguments[i].shape().size() == declared[i].shape.size() &&
           declared[i].shape[axis] < 0;
  };
  int64_t length = -1;
  for (size_t i = 0; i < pasts.size(); ++i) {
    if (!is_open(i, pasts[i])) continue;
    if (length >= 0 && arguments[i].shape()[pasts[i]] != length) return std::nullopt;
    length = arguments[i].shape()[pasts[i]];
  }
  if (length < kShortest || length > kLargestCapacity) return std::nullopt;
  Growth growth = {length, {}};
  for (size_t i = 0; i < pasts.size(); ++i) {
    // An attention mask covers the past and the new token.
    const bool is_mask = arguments[i].shape().size() == 2 && is_open(i, 1) && arguments[i].shape()[1] == length + 1;
    growth.axes.push_back(is_open(i, pasts[i]) ? pasts[i] : is_mask ? 1 : -1);
  }
  return growth;
}

int64_t Growth::capacity() const {
  return std::max(kFirstCapacity, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))));
}

int64_t Growth::shortest() const {
  return capacity() == kFirstCapacity ? kShortest : capacity() / 2 + 1;
}

TensorType Growth::type_at(int64_t other, const Tensor& argument, size_t index) const {
  TensorType type = argument.type();
  if (axes[index] >= 0) type.shape[axes[index]] += other - length;
  return type;
}

void copy_start(const Tensor& from, const Tensor& to, int axis) {
  const int64_t rows = from.shape().product(0, axis);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t from_bytes = from.type().bytes() / rows;
    const int64_t to_bytes = to.type().bytes() / rows;
    std::memcpy(to.data() + row * to_bytes, from.data() + row * from_bytes, std::min(from_bytes, to_bytes));
  }
}

}  // namespace dunnock
