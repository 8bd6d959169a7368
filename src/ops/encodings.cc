#include "ops/encodings.h"

#include <cstring>

#include "core/element.h"

namespace dunnock {
namespace {

constexpr EncodingInfo kEncodings[] = {{"F32", 1, 4},
                                       {"F16", 1, 2},
                                       {"BF16", 1, 2},
                                       {"Q4_0", 32, 18, 4},
                                       {"Q4_1", 32, 20, 4, true},
                                       {"Q5_0", 32, 22, 5},
                                       {"Q5_1", 32, 24, 5, true},
                                       {"Q8_0", 32, 34, 8},
                                       {"Q4_K", 256, 144, 4, true},
                                       {"Q5_K", 256, 176, 5, true},
                                       {"Q6_K", 256, 210, 6}};

template <class T>
T take(const uint8_t*& bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  bytes += sizeof(T);
  return value;
}

float take_half(const uint8_t*& bytes) {
  return static_cast<float>(take<Half>(bytes));
}

// A scale, perhaps a number to add, perhaps the fifth bits, and then bytes with the codes i and i + 16.
void unpack_small(const EncodingInfo& info, const uint8_t* bytes, CodeBlock& block) {
  block.scales[0] = block.scales[1] = take_half(bytes);
  block.minimum = info.has_minimum ? -take_half(bytes) : 0;
  if (info.bits == 8) return void(std::memcpy(block.codes, bytes, CodeBlock::kSize));
  const uint32_t fifths = info.bits == 5 ? take<uint32_t>(bytes) : 0;
  const auto pairs = take<std::array<uint8_t, 16>>(bytes);
  const int zero = info.has_minimum ? 0 : 1 << (info.bits - 1);
  for (int i = 0; i < 16; ++i) {
    block.codes[i] = static_cast<int8_t>((pairs[i] & 15) - zero);
    block.codes[i + 16] = static_cast<int8_t>((pairs[i] >> 4) - zero);
  }
  for (int i = 0; fifths != 0 && i < 32; ++i)
    block.codes[i] = static_cast<int8_t>(block.codes[i] + (fifths >> i & 1) * 16);
}

// Two factors, 6-bit scales and minimums for the eight blocks, perhaps the fifth bits, and then two blocks to a byte.
void unpack_with_minimums(bool has_fifths, const uint8_t* bytes, CodeBlock* blocks) {
  const float scale = take_half(bytes);
  const float minimum = take_half(bytes);
  const auto sixes = take<std::array<uint8_t, 12>>(bytes);
  const auto fifths = has_fifths ? take<std::array<uint8_t, 32>>(bytes) : std::array<uint8_t, 32>();
  for (int b = 0; b < 8; ++b) {
    const auto six_bits = [&](int list) {
      return static_cast<float>(b < 4 ? sixes[4 * list + b] & 63
                                      : (sixes[4 + b] >> 4 * list & 15) | sixes[4 * list + b - 4] >> 6 << 4);
    };
    CodeBlock block = {{scale * six_bits(0), scale * six_bits(0)}, minimum * six_bits(1)};
    for (int i = 0; i < 32; ++i)
      block.codes[i] = static_cast<int8_t>((bytes[b / 2 * 32 + i] >> b % 2 * 4 & 15) | (fifths[i] >> b & 1) << 4);
    blocks[b] = block;
  }
}

// The low four bits, the high two, a signed scale for every 16 codes, and their factor.
void unpack_six_bits(const uint8_t* bytes, CodeBlock* blocks) {
  const uint8_t* rest = bytes + 192;
  const auto scales = take<std::array<int8_t, 16>>(rest);
  const float factor = take_half(rest);
  for (int b = 0; b < 8; ++b) {
    const uint8_t* low = bytes + b / 4 * 64 + b % 2 * 32;
    const uint8_t* high = bytes + 128 + b / 4 * 32;
    CodeBlock block = {{factor * static_cast<float>(scales[2 * b]), factor * static_cast<float>(scales[2 * b + 1])}};
    for (int i = 0; i < 32; ++i)
      block.codes[i] = static_cast<int8_t>(((low[i] >> b % 4 / 2 * 4 & 15) | (high[i] >> b % 4 * 2 & 3) << 4) - 32);
    blocks[b] = block;
  }
}

template <class T>
CodeBlock fit_stored(const uint8_t* bytes, Encoding wanted) {
  float weights[CodeBlock::kSize];
  for (float& weight : weights) weight = static_cast<float>(take<T>(bytes));
  return CodeBlock::fit(weights, wanted);
}

}  // namespace

const EncodingInfo& info_of(Encoding encoding) {
  return kEncodings[static_cast<int>(encoding)];
}

// The weight of the largest magnitude gets the code -8, or -127.
CodeBlock CodeBlock::fit(const float* weights, Encoding encoding) {
  const float lowest = encoding == Encoding::q4_0 ? -8 : -127;
  const float highest = encoding == Encoding::q4_0 ? 7 : 127;
  float extreme = 0;
  for (int i = 0; i < kSize; ++i)
    extreme = std::isnan(extreme) || std::abs(weights[i]) <= std::abs(extreme) ? extreme : weights[i];
  const auto scale = static_cast<float>(Half::from(extreme / lowest));
  CodeBlock block = {{scale, scale}};
  if (!std::isnormal(scale)) return block;
  constexpr float kRounder = 0x1.8p23f;
  for (int i = 0; i < kSize; ++i)
    block.codes[i] = static_cast<int8_t>(std::clamp(weights[i] / scale, lowest, highest) + kRounder - kRounder);
  return block;
}

void unpack(Encoding stored, const std::byte* bytes, Encoding wanted, std::span<CodeBlock> blocks) {
  const EncodingInfo& info = info_of(stored);
  const int64_t unit = std::max(info.weights, CodeBlock::kSize);
  const int64_t unit_bytes = bytes_of(stored, unit);
  const auto* next = reinterpret_cast<const uint8_t*>(bytes);
  for (size_t i = 0; i < blocks.size(); i += unit / CodeBlock::kSize, next += unit_bytes) {
    switch (stored) {
      case Encoding::f32: blocks[i] = fit_stored<float>(next, wanted); break;
      case Encoding::f16: blocks[i] = fit_stored<Half>(next, wanted); break;
      case Encoding::bf16: blocks[i] = fit_stored<BFloat16>(next, wanted); break;
      case Encoding::q4_k:
      case Encoding::q5_k: unpack_with_minimums(stored == Encoding::q5_k, next, &blocks[i]); break;
      case Encoding::q6_k: unpack_six_bits(next, &blocks[i]); break;
      default: unpack_small(info, next, blocks[i]);
    }
  }
}

}  // namespace dunnock
