// From the zero points and scales of an integer layer to what the GEMM core does with its sums.
//
// With x and w in the signs that the core takes, and zx and zw their zero points, the sum of (x - zx)(w - zw) is
// sum(x w) - zx sum(w - zw) - zw sum(x). The middle term joins the bias if zx is known in advance.
#pragma once

#include <optional>

#include "backends/cpu/epilogue.h"
#include "ops/integer_layers.h"

namespace dunnock::cpu {

// A stored byte of an input, in the sign that the core takes.
int32_t as_dot_operand(std::byte stored, DType dtype);

// The zero point of the signed weights, if all filters have the same one.
std::optional<int32_t> shared_weight_zero(const Node& node);

// The vectors of a finish, in words: five lists of `pitch` entries, and a flag.
class ColumnTerms {
 public:
  struct Sources {
    const std::byte* bias;
    const std::byte* weight_zero;  // Null if the packed weights have no zero point left.
    const std::byte* multiplier;
    const int32_t* weight_sums;
    int32_t input_zero;  // 0 if it is taken out row by row.
  };

  // The lists hold the node's channels `repeats` times over.
  ColumnTerms(const Node& node, int64_t depth, int64_t repeats = 1);

  int64_t words() const { return kLists * pitch_ + 1; }
  void derive(const Sources& sources, int32_t* terms) const;
  // If it `is_early`, the terms are not read.
  IntegerFinish finish(const int32_t* terms, bool is_early = false) const;
  bool may_overflow(const int32_t* terms) const;
  // Either list may be null. They have an entry for each row, and the sums are those of IntegerPacker::sum_rows.
  void add_row_terms(IntegerFinish& finish, const int32_t* input_zeros, const int32_t* row_sums) const;

 private:
  enum List : uint8_t { kSums, kMultipliers, kShifts, kForZeros, kForRowSums, kLists };

  int64_t channels_;
  int64_t columns_;
  int64_t pitch_;
  int64_t depth_;
  int64_t steps_[3];  // Through the bias, the weights' zero points and the multipliers: 0 or 1.
  DType weight_type_;
  Grid output_;
  bool has_real_bias_;
  bool shares_weight_zero_;
};

// The finish of a layer with constant weights. A zero point that a run computes is the last of its inputs.
class LayerFinish {
 public:
  // `weight_sums` are read only if the terms are not prepared yet.
  LayerFinish(Target& target, const Node& node, int64_t depth, const int32_t* weight_sums, bool is_centred,
              int64_t repeats = 1);

  static Value run_time_zero(const Node& node);
  int32_t input_zero(const LayerCall& call) const;
  const int32_t* bias() const { return common_.bias; }
  // `zeros` is room for an entry for each pixel.
  IntegerFinish for_pixels(const LayerCall& call, const Epilogue& epilogue, int64_t y, Range pixels, int32_t* zeros,
                           const int32_t* row_sums = nullptr) const;

 private:
  ColumnTerms layout_;
  DType input_type_;
  std::optional<int32_t> known_zero_;
  Tensor terms_;
  IntegerFinish common_{};
};

}  // namespace dunnock::cpu
