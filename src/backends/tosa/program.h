// A TOSA 1.0 graph with one block, and its standard file.
#pragma once

#include <memory>
#include <variant>

#include "dunnock/plugin.hpp"

namespace dunnock::tosa {

using plugin::Ints;
using Bytes = std::vector<uint8_t>;

// The numbers are those of the serialisation's schema.
enum class Type : uint8_t { boolean = 1, i8 = 3, i16, i32, f32 = 7, shape = 10 };
enum class Op : uint8_t {
  // clang-format off
  none, argmax, avg_pool2d, conv2d, conv3d, depthwise_conv2d, matmul = 7, max_pool2d, transpose_conv2d = 10, clamp, erf,
  sigmoid, tanh, add, intdiv = 20, logical_and, logical_or = 24, logical_xor, maximum, minimum, mul, pow, sub, table,
  abs, ceil = 34, cos = 36, exp, floor, log, logical_not, negate, reciprocal, rsqrt, sin, select, equal, greater,
  greater_equal, reduce_max = 51, reduce_min, reduce_product, reduce_sum, concat, pad, reshape, reverse, slice, tile,
  transpose, gather, cast = 65, rescale, constant, identity, const_shape = 75,
  // clang-format on
};
constexpr int32_t kPropagateNan = 1;
constexpr int32_t kSingleRound = 1;

int64_t size_of(Type type);

// One field of an operator's attribute table. They stand in the order of the schema.
using Field = std::variant<int32_t, bool, Ints, Bytes>;

struct Tensor {
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return plugin::product(shape); }

  size_t number;
  Type type;
  Ints shape;
  std::shared_ptr<const Bytes> content = nullptr;  // Of a constant.
};

class Program {
 public:
  Tensor input(Type type, const Ints& shape);
  void output(const Tensor& tensor);
  Tensor constant(Type type, const Ints& shape, Bytes content);
  Tensor sizes(const Ints& values);
  Tensor add(Op op, const std::vector<Tensor>& operands, Type type, const Ints& shape, std::vector<Field> fields = {});

  // Leaves out what no output depends on.
  Bytes serialize() const;

  std::string location;  // Given to the operators that are added.
  // In the file they are named input0, input1, ... and output0, ...
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

 private:
  struct Entry {
    Tensor result;
    std::string name;
    Op op = {};  // None for an input.
    std::vector<size_t> operands = {};
    std::vector<Field> fields = {};
    std::string location = {};
  };

  std::vector<Entry> entries_;
};

}  // namespace dunnock::tosa
