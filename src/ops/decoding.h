// The ops of language models that generate token by token. Activations are float32, with a row for each position.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"
#include "ops/stored_matrix.h"

namespace dunnock {

// x[rows, columns] times the transposed matrix, plus an optional second input. With `is_backward` the matrix is not
// transposed, which is the gradient. If the matrix is coded, a forward kernel may round x to 8 bits in blocks of 32.
struct StoredMatMul final : Op {
  StoredMatMul(StoredMatrix matrix, bool is_backward) : matrix(std::move(matrix)), is_backward(is_backward) {}
  std::string_view name() const override { return "stored_matmul"; }
  std::vector<Attribute> list_attributes() const override { return {{"encoding", info_of(matrix.encoding()).name}}; }
  Digest identity() const override { return Op::identity().then(matrix.identity(), is_backward); }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;

  StoredMatrix matrix;
  bool is_backward;
};

// All of one size and encoding.
using Experts = std::shared_ptr<const std::vector<StoredMatrix>>;

// The same with no addend, where the second input gives the int64 number of each row's matrix.
struct ExpertMatMul final : Op {
  ExpertMatMul(Experts experts, bool is_backward) : experts(std::move(experts)), is_backward(is_backward) {}
  std::string_view name() const override { return "expert_matmul"; }
  Digest identity() const override;
  Types infer(Inputs inputs) const override;

  Experts experts;
  bool is_backward;
};

struct RotateAttributes {
  bool is_backward;
  void fields(auto field) const { field("is_backward", is_backward); }
};

// Rotary embedding. Inputs: x[rows, heads * size], and turns[rows, size] with the cosines and then the sines. Entry i
// of a head turns with entry i + size / 2.
struct Rotate final : OpWith<RotateAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "rotate"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

struct CachedAttentionAttributes {
  int64_t head_size;
  void fields(auto field) const { field("head_size", head_size); }
};

// Adds keys and values to a cache in place, and attends to all up to each query's own position. Neighbouring heads of
// the queries share one of the cache. The rows past the count give zeros.
struct CachedAttention final : OpWith<CachedAttentionAttributes> {
  // kSpan holds the first position and the count, as int64.
  enum Input : uint8_t { kKeyCache, kValueCache, kQueries, kKeys, kValues, kSpan };
  static constexpr int64_t kPadding = 64;

  // Each backend lays it out in its own way.
  static TensorType cache_type(DType dtype, int64_t heads, int64_t positions, int64_t head_size) {
    return {dtype, {heads, round_up(positions, kPadding), round_up(head_size, kPadding)}};
  }
  // Throws unless it lies within the rows and the cache.
  static Range positions_of(const std::byte* span, int64_t rows, int64_t capacity);

  using OpWith::OpWith;
  std::string_view name() const override { return "cached_attention"; }
  Types infer(Inputs inputs) const override;
  bool is_pure() const override { return false; }
  size_t changed_inputs() const override { return 2; }
};

Value stored_matmul(Value x, const StoredMatrix& matrix, Value addend = {}, bool is_backward = false);
Value expert_matmul(Value x, const Experts& experts, Value choices, bool is_backward = false);

}  // namespace dunnock
