// The steps of a Program that read or write narrow integers.
#pragma once

#include "backends/cpu/target.h"
#include "ops/quantize.h"

namespace dunnock::cpu {

Centring centring_for(DType dtype, int32_t zero, float factor);
Rounding rounding_for(const Grid& grid);
IntegerParameters parameters_for(const Node& integer_binary);

struct IntegerInstruction {
  static bool supports(const Node& node);
  IntegerInstruction() = default;
  IntegerInstruction(const Target& target, const Node& node);

  MapFunction function = nullptr;
  IntegerParameters parameters{};
  Tensor table;
  double cost = 0;  // As Program::cost.
};

// The bit that makes a narrow signed value unsigned.
int32_t flip_for(DType dtype);

}  // namespace dunnock::cpu
