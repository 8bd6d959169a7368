#include "backends/cpu/integer_panels.h"

#include <cstring>

namespace dunnock::cpu {
namespace {

constexpr int64_t kMaxWidth = int64_t{kMaxPanelVectors} * kMaxLanes;

}  // namespace

IntegerPacker::IntegerPacker(const Simd& simd, const Steps& steps, DType dtype)
    : simd_(simd), steps_(steps), flip_(dtype == DType::u8 ? 0x80 : 0), same_step_(steps.count()) {
  terms_.reserve(steps.count() * steps.size());
  for (int64_t step = 0; step < steps.count(); ++step) {
    for (int i = 0; i < steps.size(); ++i) terms_.push_back(static_cast<int32_t>(steps.term(step, i)));
  }
}

void IntegerPacker::pack(const uint8_t* source, int64_t pitch, bool transposed, int64_t columns, std::byte* panel,
                         int32_t* sums, std::byte* scratch) const {
  const int64_t width = round_up(columns, simd_.lanes);
  const int64_t length = column_bytes();
  const int64_t words = length / kWordBytes;
  if (transposed) {
    auto* ordered = reinterpret_cast<uint8_t*>(scratch);
    if (steps_.is_plain()) simd_.copy_bytes({source, pitch, ordered, length, columns, length}, flip_);
    for (int64_t column = 0; !steps_.is_plain() && column < columns; ++column) {
      for (int64_t i = 0; i < length; ++i)
        ordered[column * length + i] = terms_[i] < 0 ? 0 : source[column * pitch + terms_[i]] ^ flip_;
    }
    simd_.transpose({reinterpret_cast<float*>(scratch), words, reinterpret_cast<float*>(panel), width, columns, words});
  } else {
    auto* rows = reinterpret_cast<const uint8_t**>(scratch);
    for (int64_t i = 0; i < length; ++i) rows[i] = terms_[i] < 0 ? nullptr : source + terms_[i] * pitch;
    simd_.interleave({rows, 0, 0, reinterpret_cast<int32_t*>(panel), 0, width, words, 1, columns, flip_, flip_, true});
  }
  finish_layout(panel, width);
  static constexpr uint8_t kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1};
  static constexpr uint16_t kWideOnes[] = {1, 1, 1, 1};
  const void* ones = simd_.integer_size == 2 ? static_cast<const void*>(kWideOnes) : kOnes;
  raw_sums({ones, 0, nullptr, same_step_.data()}, panel, 1, width, sums);
}

void IntegerPacker::finish_layout(std::byte* panel, int64_t width) const {
  if (simd_.integer_size == 2) return simd_.split_words(panel, column_bytes() * width);
  // Where a step is two words, both words of a column lie side by side.
  for (int64_t step = 0; steps_.size() > kWordBytes && step < steps_.count(); ++step, panel += steps_.size() * width) {
    int32_t words[2 * kMaxWidth];
    std::memcpy(words, panel, steps_.size() * width);
    for (int64_t i = 0; i < 2 * width; ++i)
      std::memcpy(panel + i * kWordBytes, &words[i % 2 * width + i / 2], kWordBytes);
  }
}

void IntegerPacker::expect_row_sums(int32_t factor) {
  factors_.resize(column_bytes() * simd_.lanes);
  for (int64_t i = 0; i < column_bytes(); ++i)
    factors_[i / kWordBytes * kWordBytes * simd_.lanes + i % kWordBytes] = terms_[i] >= 0 ? factor : 0;
  finish_layout(reinterpret_cast<std::byte*>(factors_.data()), simd_.lanes);
}

void IntegerPacker::sum_rows(const LeftMatrix& a, int64_t rows, int32_t* sums) const {
  raw_sums(a, factors_.data(), rows, 1, sums);
}

void IntegerPacker::raw_sums(const LeftMatrix& a, const void* panel, int64_t rows, int64_t columns,
                             int32_t* sums) const {
  static constexpr int32_t kNoBias[kMaxWidth] = {};
  static constexpr IntegerFinish kAsTheyAre = {.bias = kNoBias, .output = IntegerOutput::sums};
  simd_.integer_gemm({a.data, a.pitch, a.rows, a.offsets, panel, sums, columns, rows, steps_.count(), columns},
                     kAsTheyAre);
}

}  // namespace dunnock::cpu
