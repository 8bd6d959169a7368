// The forms in which language models store the rows of their weights: floats, and GGUF's blocks of codes.
#pragma once

#include <span>
#include <string>

#include "dunnock/tensor.h"

namespace dunnock {

enum class Encoding : uint8_t { f32, f16, bf16, q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k };

struct EncodingInfo {
  const char* name;
  int64_t weights;  // In so many bytes.
  int64_t bytes;
  int bits = 0;  // Of a code.
  bool has_minimum = false;
};

const EncodingInfo& info_of(Encoding encoding);
inline bool is_coded(Encoding encoding) {
  return encoding > Encoding::bf16;
}
inline int64_t bytes_of(Encoding encoding, int64_t weights) {
  return weights / info_of(encoding).weights * info_of(encoding).bytes;
}

// What all coded forms come down to: weight i is scales[i / 16] * codes[i] - minimum. With a minimum, the codes count
// from 0, and otherwise they are signed. Only Q6_K has two different scales.
struct CodeBlock {
  static constexpr int64_t kSize = 32;

  // As Q4_0 or Q8_0 would hold these weights.
  static CodeBlock fit(const float* weights, Encoding encoding);
  float weight(int64_t i) const { return scales[i / 16] * static_cast<float>(codes[i]) - minimum; }

  float scales[2];
  float minimum;
  int8_t codes[kSize];
};

// Floats are fitted to `wanted`. The blocks fill whole units of the encoding.
void unpack(Encoding stored, const std::byte* bytes, Encoding wanted, std::span<CodeBlock> blocks);

}  // namespace dunnock
