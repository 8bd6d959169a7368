// Each primitive as plain loops with wide accumulators. These serve constant folding and the `ref` backend, and are
// the oracle for every other kernel.
#pragma once

#include <typeindex>

#include "core/element.h"
#include "ops/elementwise.h"

namespace dunnock {

// A dense tensor that belongs to someone else.
struct Array {
  const TensorType* type;
  std::byte* data;

  DType dtype() const { return type->dtype; }
  const Shape& shape() const { return type->shape; }
  int64_t elements() const { return type->elements(); }

  // T is double, int64_t or uint64_t.
  template <class T>
  T get(int64_t index) const {
    if (dtype() == DType::f32) return convert<T>(reinterpret_cast<const float*>(data)[index]);
    if (dtype() == DType::i32) return convert<T>(reinterpret_cast<const int32_t*>(data)[index]);
    return load_element<T>(dtype(), data, index);
  }
  template <class T>
  void set(int64_t index, T value) const {
    if (dtype() == DType::f32) return void(reinterpret_cast<float*>(data)[index] = convert<float>(value));
    store_element(dtype(), data, index, value);
  }
  // Copies `count` elements, bit for bit, from an array of the same type.
  void copy(int64_t index, const Array& source, int64_t source_index, int64_t count = 1) const;
};

using Arrays = std::span<const Array>;

// Computes a primitive whose results are not all empty. Most allocate nothing.
using Evaluator = void (*)(const Op& op, Arrays inputs, Arrays outputs);
// Null for a composite, and for an op that belongs to a backend.
Evaluator find_evaluator(const Op& op);

// `types` are those of the results.
std::vector<Tensor> evaluate_primitive(const Op& op, std::span<const Tensor> inputs, const Types& types);
// Computes any pure op, a composite through its decomposition.
std::vector<Tensor> evaluate(const OpPtr& op, std::span<const Tensor> inputs);
// Computes a whole graph, a node at a time.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

// Calls visit(T{}) with the widest type of the same sort as `dtype`.
template <class Visit>
void with_wide_type(DType dtype, Visit visit) {
  if (is_float(dtype)) {
    visit(double{});
  } else if (dtype == DType::u64) {
    visit(uint64_t{});
  } else {
    visit(int64_t{});
  }
}

// Sums and products that wrap, where signed integers would overflow.
template <class T>
T wrapping_add(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return a + b;
}

template <class T>
T wrapping_mul(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a * b;
}

// Each family of primitives lists its evaluators.
using EvaluatorRow = std::pair<std::type_index, Evaluator>;
using EvaluatorRows = std::vector<EvaluatorRow>;

template <class T, void (*kFunction)(const T&, Arrays, Arrays)>
EvaluatorRow evaluator() {
  return {typeid(T), [](const Op& op, Arrays in, Arrays out) { kFunction(static_cast<const T&>(op), in, out); }};
}

EvaluatorRows elementwise_evaluators();
EvaluatorRows movement_evaluators();
EvaluatorRows reduction_evaluators();
EvaluatorRows linear_evaluators();
EvaluatorRows indexing_evaluators();
EvaluatorRows detection_evaluators();
EvaluatorRows random_evaluators();
EvaluatorRows gradient_evaluators();
EvaluatorRows custom_evaluators();
EvaluatorRows decoding_evaluators();

// One element of a binary op. T is a wide type.
template <class T>
T combine_elements(BinaryKind kind, T a, T b);

}  // namespace dunnock
