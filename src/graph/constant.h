// A tensor that is known before any run, and is computed only when its elements are needed.
//
// Weights pass through casts, transposes and folded batch norms on their way to a backend's packed form. Each
// constant on that way has an identity that follows from its recipe, so a later plan finds the packed form by
// identity and computes none of them again.
#pragma once

#include <functional>
#include <memory>

#include "core/digest.h"
#include "core/file_bytes.h"
#include "dunnock/tensor.h"

namespace dunnock {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

class Constant {
 public:
  // Constants up to this size are shapes, axes and scalars: always at hand, and identified by their content.
  static constexpr int64_t kSmallElements = 32;

  static ConstantPtr of(Tensor tensor);
  // `bytes` lies in `file`, perhaps unaligned. Its pages are released after each use.
  static ConstantPtr in_file(const TensorType& type, const FileBytes& file, std::string_view bytes);

  // `steps` counts the operators that `compute` runs.
  Constant(TensorType type, Digest identity, std::function<Tensor()> compute, int steps = 0)
      : tensor_(type, nullptr), identity_(identity), compute_(std::move(compute)), steps_(steps) {}
  Constant(Tensor ready, Digest identity) : tensor_(std::move(ready)), identity_(identity) {}

  const TensorType& type() const { return tensor_.type(); }
  Digest identity() const { return identity_; }
  int steps() const { return steps_; }
  // The elements, which must not be changed. They may be computed anew on each call.
  Tensor get() const { return compute_ ? compute_() : tensor_; }

 private:
  Tensor tensor_;  // Has no elements if there is a recipe.
  Digest identity_;
  std::function<Tensor()> compute_;
  int steps_ = 0;
};

}  // namespace dunnock
