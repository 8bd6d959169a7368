// What a node computes. The primitives and composites that derive from Op are in src/ops/.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <typeinfo>
#include <vector>

#include "core/digest.h"
#include "core/text.h"
#include "dunnock/value.h"
#include "graph/constant.h"

namespace dunnock {

class Op;
using OpPtr = std::shared_ptr<const Op>;
using Inputs = std::span<const Value>;
using Types = std::vector<TensorType>;

// One attribute of an op, in whichever forms it has.
struct Attribute {
  template <class T>
  static Attribute of(std::string_view name, const T& value) {
    Attribute attribute = {std::string(name), dunnock::text("{}", value)};
    if constexpr (std::is_floating_point_v<T>) {
      attribute.reals = {value};
    } else if constexpr (std::is_same_v<T, Dims>) {
      attribute.integers.assign(value.begin(), value.end());
    } else {
      attribute.integers = {static_cast<int64_t>(value)};
    }
    return attribute;
  }

  std::string name;
  std::string text;  // Empty if it is too long to show.
  std::vector<int64_t> integers = {};
  std::vector<double> reals = {};
};

// Immutable, so graphs and plans share them.
class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  // Plug-ins see these. A name that comes twice stands for one list.
  virtual std::vector<Attribute> list_attributes() const { return {}; }
  // The same for people to read.
  virtual std::string attributes() const;
  // Equal for two ops only if they compute the same from the same inputs.
  virtual Digest identity() const { return Digest{}.then(name()); }

  // The types of the results. Throws Error if the inputs do not fit.
  virtual Types infer(Inputs inputs) const = 0;
  // True if the results follow from the inputs alone, so that the node may be folded or merged.
  virtual bool is_pure() const { return true; }

  // How many of its first inputs it overwrites.
  virtual size_t changed_inputs() const { return 0; }

  virtual bool is_elementwise() const { return false; }
  virtual bool is_composite() const { return false; }
  // Builds a composite's results from simpler ops. This is its definition.
  virtual Values decompose(Inputs /*inputs*/) const { return {}; }

  // An op that gives the transposed result when its inputs are transposed by `order`, or null if there is none.
  // Inputs of a lower rank than the result are left as they are.
  virtual OpPtr transposed(Inputs /*inputs*/, const Dims& /*order*/) const { return nullptr; }

  template <class T>
  const T* as() const {
    static_assert(std::is_final_v<T>);
    // Comparing addresses avoids a string comparison on each miss. All ops live in one library.
    return &typeid(*this) == &typeid(T) ? static_cast<const T*>(this) : nullptr;
  }
};

// Holds an op's attributes as a plain struct, whose fields() lists them once for identity and text.
template <class Fields, class Base = Op>
class OpWith : public Base, public Fields {
 public:
  using Attributes = Fields;

  explicit OpWith(Fields fields) : Fields(std::move(fields)) {}

  std::vector<Attribute> list_attributes() const override {
    std::vector<Attribute> list;
    this->fields([&](std::string_view key, const auto& value) { list.push_back(Attribute::of(key, value)); });
    return list;
  }

  Digest identity() const override {
    Digest digest = Digest{}.then(this->name());
    this->fields([&](std::string_view, const auto& value) { digest = digest.then(value); });
    return digest;
  }
};

// The three kinds of node at the edge of a graph.

struct InputOp final : Op {
  InputOp(std::string label, TensorType type, bool is_parameter)
      : label(std::move(label)), type(type), is_parameter(is_parameter) {}
  std::string_view name() const override { return "input"; }
  std::string attributes() const override { return label; }
  Types infer(Inputs) const override { return {type}; }
  bool is_pure() const override { return false; }

  std::string label;
  TensorType type;
  bool is_parameter;  // A weight that is being trained.
};

// A graph's output is a reader like any other, so no rewrite can forget it.
struct OutputOp final : Op {
  explicit OutputOp(std::string label) : label(std::move(label)) {}
  std::string_view name() const override { return "output"; }
  std::string attributes() const override { return label; }
  Types infer(Inputs) const override { return {}; }
  bool is_pure() const override { return false; }

  std::string label;
};

struct ConstantOp final : Op {
  explicit ConstantOp(ConstantPtr constant) : constant(std::move(constant)) {}
  std::string_view name() const override { return "constant"; }
  Digest identity() const override { return constant->identity(); }
  Types infer(Inputs) const override { return {constant->type()}; }

  ConstantPtr constant;
};

}  // namespace dunnock
