// The packed form of the right-hand side of an integer product: signed bytes, in the steps of the GEMM core.
#pragma once

#include "backends/cpu/panels.h"
#include "backends/cpu/steps.h"

namespace dunnock::cpu {

// The type in which the core reads the left-hand side.
inline DType integer_operand(const Simd& simd) {
  return simd.integer_size == 2 ? DType::u16 : kDotOperand;
}

class IntegerPacker {
 public:
  IntegerPacker(const Simd& simd, const Steps& steps, DType dtype);

  int64_t column_bytes() const { return std::ssize(terms_); }
  int64_t scratch_bytes() const { return (column_bytes() + 4) * kMaxPanelVectors * kMaxLanes + column_bytes() * 8; }

  // One panel, from a matrix whose rows, `pitch` apart, run along the columns, or along the depth if `transposed` is
  // set. Also gives the sum of each column, for whole vectors.
  void pack(const uint8_t* source, int64_t pitch, bool transposed, int64_t columns, std::byte* panel, int32_t* sums,
            std::byte* scratch) const;

  // Prepares for sum_rows, which then gives the sum of each row of a, times `factor`.
  void expect_row_sums(int32_t factor);
  void sum_rows(const LeftMatrix& a, int64_t rows, int32_t* sums) const;

 private:
  void finish_layout(std::byte* panel, int64_t width) const;
  void raw_sums(const LeftMatrix& a, const void* panel, int64_t rows, int64_t columns, int32_t* sums) const;

  const Simd& simd_;
  Steps steps_;
  uint8_t flip_;
  std::vector<int32_t> terms_;  // For each element of each step.
  std::vector<int32_t> same_step_;
  std::vector<uint8_t> factors_;
};

}  // namespace dunnock::cpu
