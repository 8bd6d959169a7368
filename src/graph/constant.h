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
class Op;
using ConstantPtr = std::shared_ptr<const Constant>;

class Constant {
 public:
  // Constants up to this size are shapes, axes and scalars, and are always at hand.
  static constexpr int64_t kSmallElements = 32;

  // Where the elements come from, if that is a file or an op with one result.
  struct Source {
    FileBytes file = {};
    std::string_view bytes = {};
    std::shared_ptr<const Op> op = nullptr;
    std::vector<ConstantPtr> inputs = {};
  };

  // Its identity is its content.
  static ConstantPtr of(Tensor tensor);
  // `bytes` lies in `file`, perhaps unaligned. Its pages are released after each use.
  static ConstantPtr in_file(const TensorType& type, const FileBytes& file, std::string_view bytes);

  // `steps` counts the operators that `compute` runs.
  Constant(TensorType type, Digest identity, std::function<Tensor()> compute, int steps = 0,
           std::shared_ptr<const Source> source = nullptr)
      : tensor_(type, nullptr),
        identity_(identity),
        compute_(std::move(compute)),
        steps_(steps),
        source_(std::move(source)) {}
  Constant(Tensor ready, Digest identity) : tensor_(std::move(ready)), identity_(identity) {}

  const TensorType& type() const { return tensor_.type(); }
  Digest identity() const { return identity_; }
  int steps() const { return steps_; }
  // The elements, which must not be changed. They may be computed anew on each call.
  Tensor get() const { return compute_ ? compute_() : tensor_; }
  // Calls `visit` on the bytes, a mebibyte at a time. From a file, no more than that is in memory at once.
  void stream(const std::function<void(std::string_view)>& visit) const;

  // Null if it has none of these sources.
  const Source* source() const { return source_.get(); }
  bool is_in_file() const { return source_ && !source_->op; }
  // True if its elements take memory all the time.
  bool is_resident() const { return !compute_ || (is_in_file() && !source_->file.is_mapped()); }

 private:
  Tensor tensor_;  // Has no elements if there is a recipe.
  Digest identity_;
  std::function<Tensor()> compute_;
  int steps_ = 0;
  std::shared_ptr<const Source> source_;
};

}  // namespace dunnock
