// The table of what the backend can run.
#pragma once

#include "backends/opencl/renderer.h"

namespace dunnock::opencl {

// How an op reads its inputs, which decides what may be computed on the way.
enum class Reads : uint8_t { in_place, once, repeatedly, from_memory };

// It has `element` or `launch`, unless it is element-wise or a reshape.
struct Operation {
  std::string_view name;
  Reads reads;
  // The body of a function that returns element `i` of the result.
  Code (*element)(Renderer& r, const Node& node) = nullptr;
  void (*launch)(Group& group, const Node& node) = nullptr;
  bool is_view = false;
  bool is_bare = false;  // It writes its results itself, so nothing can follow in its kernel.
  enum Types : uint8_t { kAny, kNumbers, kFloat } types = kAny;  // Of its first input. Numbers have no 16-bit floats.
  const char* (*refusal)(const Node& node) = nullptr;
};

using Operations = std::vector<Operation>;

Operations elementwise_operations();
Operations movement_operations();
Operations indexing_operations();
Operations window_operations();
Operations row_operations();
Operations product_operations();
Operations attention_operations();
Operations update_operations();

// Null if there is none.
const Operation* find_operation(const Node& node);
// Empty if the backend can run it.
std::string refusal_of(const Node& node, const Target& target);

// The functions that all kernels may call.
Code prelude(const Target& target);
// An element-wise node, on operands that are plain names.
Code formula(const Node& node, const std::vector<Code>& operands);
// An element-wise op of two operands that are named `a` and `b`.
Code combination(std::string_view op, dnk_dtype dtype);

}  // namespace dunnock::opencl
