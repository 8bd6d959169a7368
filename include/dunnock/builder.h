// Describes a model in C++, with the operators of ops.h.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "dunnock/model.h"
#include "dunnock/ops.h"

#pragma GCC visibility push(default)
namespace dunnock {

class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  // Input names must differ from each other, and so must output names.
  Value input(const std::string& name, const Shape& shape, DType dtype = DType::f32);
  // The tensor is copied.
  Value constant(const Tensor& tensor);
  // A constant that a Trainer can change. It is copied, and its name must differ from all others.
  Value parameter(const std::string& name, const Tensor& first_value);
  // Throws if `declared` is given and differs from the inferred shape.
  void output(const std::string& name, Value value, const std::optional<Shape>& declared = std::nullopt);

  // A snapshot of what has been built so far.
  Model model() const;

 private:
  std::unique_ptr<Graph> graph_;
  std::map<std::string, Value> parameters_;
};

}  // namespace dunnock
#pragma GCC visibility pop
