// The operators that plug-ins add.
#pragma once

#include "dunnock/plugin.h"
#include "graph/graph.h"

namespace dunnock {

dnk_type to_c(const TensorType& type);
// Throws if it is not a type.
TensorType from_c(const dnk_type& type);

struct Custom final : Op {
  Custom(const dnk_operator& table, std::vector<Attribute> given, size_t outputs, bool is_gradient = false);

  std::string_view name() const override { return label; }
  std::vector<Attribute> list_attributes() const override { return given; }
  Digest identity() const override;
  Types infer(Inputs inputs) const override;
  void run(std::span<const dnk_tensor> inputs, std::span<dnk_tensor> results) const;

  const dnk_operator& table;
  std::vector<Attribute> given;
  size_t outputs;  // Of the operator itself.
  bool is_gradient;
  std::string label;
};

// The table lives for good.
void add_custom_operator(const dnk_operator& table);
// Null if no plug-in has added one of this name.
const dnk_operator* find_custom_operator(std::string_view name);

}  // namespace dunnock
