// Between reals and the integers that stand for them, and element-wise work on those integers.
//
// Each op here is defined by exactly rounded fp32 steps, so its result has the same bits on every backend. Halves
// round to even.
#pragma once

#include "ops/elementwise.h"

namespace dunnock {

inline bool is_byte(DType dtype) {
  return dtype == DType::i8 || dtype == DType::u8;
}

// True for the integer types of 8 and 16 bits.
inline bool is_narrow(DType dtype) {
  return is_integer(dtype) && size_of(dtype) <= 2;
}

// The reals scale * (stored - zero), for the stored values from `low` to `high`.
struct Grid {
  // Over the whole range of the type.
  static Grid of(DType dtype, float scale = 1, int32_t zero = 0);
  // True for a scale that a grid can have: positive, finite, and not subnormal.
  static bool takes_scale(double scale);
  // The stored value that is nearest to `real`.
  int32_t nearest(double real) const;
  bool operator==(const Grid&) const = default;

  void fields(auto field) const {
    field("dtype", dtype);
    field("scale", scale);
    field("zero", zero);
    field("low", low);
    field("high", high);
  }

  DType dtype = DType::f32;
  float scale = 1;
  int32_t zero = 0;
  int32_t low = 0;
  int32_t high = 0;
};

// From fp32 to 8 or 16 bits: clamp(round(x / scale) + zero). NaN counts as 0.
struct Quantize final : OpWith<Grid, ElementwiseComposite> {
  using OpWith::OpWith;
  std::string_view name() const override { return "quantize"; }
  Types infer(Inputs inputs) const override;
  Values decompose(Inputs inputs) const override;
};

// From up to 32 bits to fp32. Its grid spans the whole type.
struct Dequantize final : OpWith<Grid, ElementwiseComposite> {
  using OpWith::OpWith;
  std::string_view name() const override { return "dequantize"; }
  Types infer(Inputs inputs) const override;
  Values decompose(Inputs inputs) const override;
};

// Quantize and then Dequantize, as one op that integer passes leave alone.
struct Snap final : OpWith<Grid, ElementwiseComposite> {
  using OpWith::OpWith;
  std::string_view name() const override { return "snap"; }
  Values decompose(Inputs inputs) const override;
};

struct IntegerBinaryAttributes {
  // Each operand counts as factor * (stored - zero).
  struct Term {
    float factor;
    int32_t zero;
  };

  bool multiplies;
  Term terms[2];
  Grid output;  // With a scale of 1.

  void fields(auto field) const {
    for (const Term& term : terms) {
      field("factor", term.factor);
      field("zero", term.zero);
    }
    output.fields(field);
  }
};

// The sum or the product of two 8-bit tensors.
struct IntegerBinary final : OpWith<IntegerBinaryAttributes, ElementwiseComposite> {
  using OpWith::OpWith;
  std::string_view name() const override { return multiplies ? "integer_mul" : "integer_add"; }
  Types infer(Inputs inputs) const override;
  Values decompose(Inputs inputs) const override;
};

// Any function of 8 or 16 bits. The table has an entry for each bit pattern.
struct Lookup final : ElementwiseComposite {
  explicit Lookup(ConstantPtr table) : table(std::move(table)) {}
  std::string_view name() const override { return "lookup"; }
  std::vector<Attribute> list_attributes() const override;
  Digest identity() const override { return Op::identity().then(table->identity()); }
  Types infer(Inputs inputs) const override { return {table->type().with_shape(inputs[0].shape())}; }
  Values decompose(Inputs inputs) const override;

  ConstantPtr table;
};

struct DynamicQuantizeAttributes {
  int axis;        // One grid serves all axes from this one on.
  bool symmetric;  // The zero point is 128, and the largest magnitude is 127 steps from it.

  void fields(auto field) const {
    field("axis", axis);
    field("symmetric", symmetric);
  }
};

// Fits a uint8 grid to 0 and the values of x. Gives the stored values, the scales and the zero points.
struct DynamicQuantize final : OpWith<DynamicQuantizeAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "dynamic_quantize"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

Value quantize(Value x, const Grid& grid);
Value dequantize(Value stored, float scale, int32_t zero);
// The reals of the grid that are nearest to x.
Value snap(Value x, const Grid& grid);
Values dynamic_quantize(Value x, int axis, bool symmetric = false);

}  // namespace dunnock
