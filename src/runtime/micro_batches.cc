#include "runtime/micro_batches.h"

#include <algorithm>

#include "core/element.h"
#include "core/memory.h"
#include "dunnock/error.h"

namespace dunnock {
namespace {

// Another batch size may sum in another order. Dynamic quantisation, whose range spans the batch, is past this.
constexpr double kRounding = 1e-4;

// Wider integers may be indices or masks, so they are 0 or 1.
Tensor noise(const TensorType& type) {
  Tensor tensor(type);
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    const double share = static_cast<double>(static_cast<uint64_t>(i * i + i) * 0x9e3779b97f4a7c15 >> 56) / 256;
    // The second half is smaller, so that no statistic of the batch equals that of a half.
    const double real = 2 * i < count ? share : share * 0.7;
    store_element(type.dtype, tensor.data(), i,
                  is_float(type.dtype)       ? real
                  : size_of(type.dtype) == 1 ? real * 128
                                             : std::ceil(share - 0.25));
  }
  return tensor;
}

bool is_half_of(const Tensor& whole, int side, const Tensor& half, double tolerance) {
  const Shape& shape = half.shape();
  const int64_t row =
      shape.product(static_cast<int>(std::ranges::mismatch(shape, whole.shape()).in1 - shape.begin()), shape.size());
  double error = 0;
  double size = 0;
  for (int64_t at = 0, count = half.elements(); whole.elements() == 2 * count && at < count; ++at) {
    const auto wanted = load_element<double>(half.dtype(), half.data(), at);
    const auto found = load_element<double>(whole.dtype(), whole.data(), at + (at / row + side) * row);
    if (std::isfinite(wanted) != std::isfinite(found)) return false;
    error += std::isfinite(wanted) ? std::pow(found - wanted, 2) : 0;
    size += std::isfinite(wanted) ? std::pow(wanted, 2) : 0;
  }
  return error <= tolerance * tolerance * size;
}

// A result that is the same for both samples, or not a number, says nothing of them.
bool tells_halves_apart(const Tensor& whole) {
  const std::span<const std::byte> bytes = whole.bytes();
  return !std::ranges::equal(bytes.first(bytes.size() / 2), bytes.last(bytes.size() / 2));
}

}  // namespace

bool has_batch(const TensorInfo& declared) {
  return !declared.shape.empty() && declared.shape[0] < 0;
}

int64_t batch_size_of(std::span<const TensorInfo> declared, std::span<const Tensor> given) {
  std::optional<int64_t> batch;
  for (size_t i = 0; i < std::min(declared.size(), given.size()); ++i) {
    if (!has_batch(declared[i])) continue;
    if (given[i].shape().empty() || given[i].shape()[0] != batch.value_or(given[i].shape()[0])) return 1;
    batch = given[i].shape()[0];
  }
  return std::max<int64_t>(batch.value_or(1), 1);
}

Tensor part_of_batch(const Tensor& whole, int64_t part, int64_t count) {
  if (count == 1) return {whole.type(), whole.data()};
  const TensorType type = whole.type().with_shape(whole.shape().with(0, whole.shape()[0] / count));
  return {type, whole.data() + part * type.bytes()};
}

std::optional<size_t> find_mixing(std::span<const TensorInfo> declared, std::span<const Shape> half_shapes,
                                  const Predict& predict, double tolerance, bool must_lead) {
  const TemporaryMemory temporaries;
  std::vector<Tensor> whole;
  for (size_t i = 0; i < declared.size(); ++i) {
    const Shape& shape = half_shapes[i];
    whole.push_back(noise({declared[i].dtype, has_batch(declared[i]) ? shape.with(0, 2 * shape[0]) : shape}));
  }
  const std::vector<Tensor> together = predict(whole);
  for (const int side : {0, 1}) {
    std::vector<Tensor> half;
    for (size_t i = 0; i < declared.size(); ++i)
      half.push_back(has_batch(declared[i]) ? part_of_batch(whole[i], side, 2) : whole[i]);
    const std::vector<Tensor> alone = predict(half);
    for (size_t i = 0; i < alone.size(); ++i) {
      const Shape& shape = alone[i].shape();
      const bool leads =
          !shape.empty() && together[i].shape() == shape.with(0, 2 * shape[0]) && tells_halves_apart(together[i]);
      if ((must_lead && !leads) || !is_half_of(together[i], side, alone[i], tolerance)) return i;
    }
  }
  return std::nullopt;
}

bool has_independent_samples(std::span<const TensorInfo> declared, std::span<const Tensor> given,
                             const Predict& predict) {
  std::vector<Shape> shapes;
  for (size_t i = 0; i < declared.size(); ++i)
    shapes.push_back(has_batch(declared[i]) ? given[i].shape().with(0, 1) : given[i].shape());
  try {
    return !find_mixing(declared, shapes, predict, kRounding, true);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace dunnock
