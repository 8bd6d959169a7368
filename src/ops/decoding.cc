#include "ops/decoding.h"

#include "core/check.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

TensorType product_type(Value x, const StoredMatrix& matrix, bool is_backward) {
  const int64_t depth = is_backward ? matrix.rows() : matrix.columns();
  require(x.dtype() == DType::f32 && x.rank() == 2 && x.dim(1) == depth, "cannot multiply {} by weights of depth {}",
          x.type(), depth);
  return {DType::f32, {x.dim(0), is_backward ? matrix.columns() : matrix.rows()}};
}

}  // namespace

Types StoredMatMul::infer(Inputs inputs) const {
  const TensorType type = product_type(inputs[0], matrix, is_backward);
  require(inputs.size() == 1 || inputs[1].type() == type, "cannot add {} to {}", inputs.back().type(), type);
  return {type};
}

Values StoredMatMul::decompose(Inputs inputs) const {
  const Value weights = inputs[0].graph().add_constant(matrix.decoded({matrix.rows(), matrix.columns()}));
  const Value product = is_backward ? matmul(inputs[0], weights) : dense(inputs[0], weights);
  return {inputs.size() > 1 ? product + inputs[1] : product};
}

Digest ExpertMatMul::identity() const {
  Digest digest = Op::identity().then(is_backward);
  for (const StoredMatrix& matrix : *experts) digest = digest.then(matrix.identity());
  return digest;
}

Types ExpertMatMul::infer(Inputs inputs) const {
  require(inputs[1].type() == TensorType{DType::i64, {inputs[0].dim(0)}}, "{} is not a choice for each row",
          inputs[1].type());
  return {product_type(inputs[0], experts->at(0), is_backward)};
}

Types Rotate::infer(Inputs inputs) const {
  const Value x = inputs[0];
  const Value turns = inputs[1];
  require(x.dtype() == DType::f32 && x.rank() == 2 &&
              turns.type() == TensorType{DType::f32, {x.dim(0), turns.dim(-1)}} && turns.dim(1) > 0 &&
              turns.dim(1) % 2 == 0 && x.dim(1) % turns.dim(1) == 0,
          "cannot rotate {} by {}", x.type(), turns.type());
  return {x.type()};
}

Values Rotate::decompose(Inputs inputs) const {
  const Values x = split_evenly(reshape(inputs[0], {inputs[0].dim(0), -1, inputs[1].dim(1)}), 2, 2);
  const Values turns = split_evenly(unsqueeze(inputs[1], 1), 2, 2);
  const Value sine = is_backward ? -turns[1] : turns[1];
  return {reshape(concat({x[0] * turns[0] - x[1] * sine, x[1] * turns[0] + x[0] * sine}, 2), inputs[0].shape())};
}

Range CachedAttention::positions_of(const std::byte* span, int64_t rows, int64_t capacity) {
  const auto [first, count] = *reinterpret_cast<const std::array<int64_t, 2>*>(span);
  require(count > 0 && count <= rows && first >= 0 && first <= capacity - count,
          "{} positions from {} on do not fit the cache", count, first);
  return {first, first + count};
}

Types CachedAttention::infer(Inputs inputs) const {
  const Value cache = inputs[kKeyCache];
  const Value q = inputs[kQueries];
  const TensorType added = {DType::f32, {q.dim(0), cache.dim(0) * head_size}};
  require(cache.type() == cache_type(cache.dtype() == DType::f16 ? DType::f16 : DType::f32, cache.dim(0), cache.dim(1),
                                     head_size) &&
              inputs[kValueCache].type() == cache.type() && inputs[kKeys].type() == added &&
              inputs[kValues].type() == added && q.dtype() == DType::f32 && q.rank() == 2 &&
              q.dim(1) % added.shape[1] == 0 && inputs[kSpan].type() == TensorType{DType::i64, {2}},
          "queries {} and keys {} do not fit a cache of {}", q.type(), inputs[kKeys].type(), cache.type());
  return {q.type()};
}

Value stored_matmul(Value x, const StoredMatrix& matrix, Value addend, bool is_backward) {
  return add_node(std::make_shared<StoredMatMul>(matrix, is_backward), {x, addend}).output();
}

Value expert_matmul(Value x, const Experts& experts, Value choices, bool is_backward) {
  return add_node(std::make_shared<ExpertMatMul>(experts, is_backward), {x, choices}).output();
}

}  // namespace dunnock
