// The arguments of the inner loops of language models. Like simd.h, which lists the loops, it holds plain data alone.
#pragma once

#include <cstdint>

namespace dunnock::cpu {

// How a panel holds its weights. Floats lie as [depth][width], and a step of the product is one term.
//
// Codes lie in blocks of 32 terms, each of which is a step: [scales][minimums][codes]. The first two are fp16, with an
// entry for each column. A word of codes has four terms of one column, and in its high nibbles, the next four.
enum class PanelKind : uint8_t {
  f32,
  f16,
  bf16,
  nibbles,
  nibbles_with_minimum,
  bytes,
  bytes_with_minimum,
  bytes_with_two_scales
};
constexpr int kPanelKinds = 8;
constexpr int kCodedPanelVectors = 2;
constexpr int kBlockTerms = 32;

struct PanelTraits {
  int scales;  // Of each block. 0 for floats.
  bool has_minimum;
  int bits;
  int step_bytes;  // For each column.
  int zero;        // What the codes are above their values. They are unsigned, unless the dot instruction is signed.
  int used_bits;   // Of an unsigned code.
};

#if defined(__x86_64__)
constexpr int kByteZero = 128;
#else
constexpr int kByteZero = 0;
#endif
constexpr PanelTraits kPanelTraits[kPanelKinds] = {{0, false, 32, 4},      {0, false, 16, 2},
                                                   {0, false, 16, 2},      {1, false, 4, 18, 8, 4},
                                                   {1, true, 4, 20, 0, 4}, {1, false, 8, 34, kByteZero, 8},
                                                   {1, true, 8, 36, 0, 5}, {2, false, 8, 36, 32, 6}};

// 32 activations, rounded to 8 bits.
struct RoundedBlock {
  int8_t codes[kBlockTerms];
  float scale;
  float total;        // Of the rounded values.
  int32_t starts[2];  // For each scale of the weights: the sum of its codes, times minus the weights' zero.
};

// A query's share of attention to some keys is a row of weighted sums, with this after it.
struct Weighing {
  float top;    // The largest score, whose weight is 1.
  float total;  // Of the weights.
};

}  // namespace dunnock::cpu
