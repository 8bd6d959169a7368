#include "formats/tflite/sparse.h"

#include <cstring>

#include "core/axes.h"
#include "core/check.h"

namespace dunnock::tflite {
namespace {

void expect_valid(bool condition) {
  require(condition, "the index of a sparse tensor is damaged");
}

std::vector<int64_t> index_list(schema::SparseIndexVector kind, const void* table) {
  const auto read = [](const auto* holder) {
    expect_valid(holder != nullptr && holder->values() != nullptr);
    return std::vector<int64_t>(holder->values()->begin(), holder->values()->end());
  };
  if (kind == schema::SparseIndexVector::Uint8Vector) return read(static_cast<const schema::Uint8Vector*>(table));
  if (kind == schema::SparseIndexVector::Uint16Vector) return read(static_cast<const schema::Uint16Vector*>(table));
  expect_valid(kind == schema::SparseIndexVector::Int32Vector);
  return read(static_cast<const schema::Int32Vector*>(table));
}

// Where each stored value goes. Each level turns the places of its parents into those of their children.
std::vector<int64_t> dense_offsets(const Shape& shape, const schema::SparsityParameters& sparsity, int64_t stored) {
  const Dims order = to_dims(sparsity.traversal_order());
  const Dims blocked = to_dims(sparsity.block_map());
  const auto* levels = sparsity.dim_metadata();
  expect_valid(order.size() == shape.size() + blocked.size() && is_permutation(order) && levels != nullptr &&
               static_cast<int64_t>(levels->size()) == order.size());
  Shape sizes = shape;
  Dims strides = row_major_strides(shape);
  for (const int64_t axis : blocked) {
    const int64_t block = levels->Get(inverse_permutation(order)[sizes.size()])->dense_size();
    expect_valid(axis >= 0 && axis < shape.size() && block > 0 && sizes[axis] % block == 0);
    sizes = sizes.with(static_cast<int>(axis), sizes[axis] / block) + Dims{block};
    strides = strides.with(static_cast<int>(axis), strides[axis] * block) + Dims{strides[axis]};
  }
  std::vector<int64_t> places = {0};
  for (int level = 0; level < order.size(); ++level) {
    const schema::DimensionMetadata& metadata = *levels->Get(level);
    const int64_t size = sizes[order[level]];
    const bool is_dense = metadata.format() == 0;
    const auto segments =
        is_dense ? std::vector<int64_t>() : index_list(metadata.array_segments_type(), metadata.array_segments());
    const auto indices =
        is_dense ? std::vector<int64_t>() : index_list(metadata.array_indices_type(), metadata.array_indices());
    expect_valid(is_dense ? std::ssize(places) * size <= std::max<int64_t>(stored, 1) << 16
                          : segments.size() == places.size() + 1 && std::ranges::is_sorted(segments) &&
                                segments[0] == 0 && segments.back() == std::ssize(indices));
    std::vector<int64_t> children;
    for (size_t parent = 0; parent < places.size(); ++parent) {
      for (int64_t i = is_dense ? 0 : segments[parent]; i < (is_dense ? size : segments[parent + 1]); ++i) {
        const int64_t index = is_dense ? i : indices[i];
        expect_valid(index >= 0 && index < size && std::ssize(children) < shape.product());
        children.push_back(places[parent] + index * strides[order[level]]);
      }
    }
    places = std::move(children);
  }
  expect_valid(std::ssize(places) == stored);
  return places;
}

}  // namespace

ConstantPtr sparse_constant(const TensorType& type, const schema::SparsityParameters& sparsity, const FileBytes& file,
                            std::string_view values) {
  type.validate();
  return std::make_shared<Constant>(
      type, file.identity_of({reinterpret_cast<const char*>(&sparsity), 1}).then(file.identity_of(values)),
      [type, &sparsity, file, values] {
        const size_t size = size_of(type.dtype);
        const std::vector<int64_t> places =
            dense_offsets(type.shape, sparsity, static_cast<int64_t>(values.size() / size));
        Tensor dense = Tensor::zeros(type);
        for (size_t i = 0; i < places.size(); ++i)
          std::memcpy(dense.data() + places[i] * size, values.data() + i * size, size);
        return dense;
      });
}

}  // namespace dunnock::tflite
