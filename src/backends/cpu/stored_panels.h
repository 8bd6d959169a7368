// The packed form of a StoredMatrix, and the products with it in both directions. A column is one of the matrix's rows.
#pragma once

#include "backends/cpu/panels.h"
#include "ops/stored_matrix.h"

namespace dunnock::cpu {

class StoredPanels {
 public:
  // out = in * weights + addend, where the addend has no data or is laid out like `out` but for its pitch.
  struct Product {
    // `element` is the size of what `in_pitch` counts.
    Product only(Range some, int64_t element) const {
      return {static_cast<const std::byte*>(in) + some.begin * in_pitch * element,
              in_pitch,
              out + some.begin * out_pitch,
              out_pitch,
              some.size(),
              addend != nullptr ? addend + some.begin * addend_pitch : nullptr,
              addend_pitch};
    }

    const void* in;
    int64_t in_pitch;
    float* out;
    int64_t out_pitch;
    int64_t rows;
    const float* addend = nullptr;
    int64_t addend_pitch = 0;
  };

  // `row_bytes` is what pack() reads for each column.
  StoredPanels(const Simd& simd, Encoding encoding, int64_t columns, int64_t depth, int64_t row_bytes);

  bool is_coded() const { return traits().scales > 0; }
  PanelKind kind() const { return kind_; }
  int64_t count() const { return ceil_div(columns_, width_); }
  int64_t bytes() const { return count() * panel_bytes(); }
  // The backward product's results come in these many strips.
  int64_t strips() const { return ceil_div(depth_, strip_width()); }
  // The scratch of pack(), and that of the two products. It is aligned to a cache line.
  int64_t packing_bytes() const;
  int64_t product_bytes() const;

  void pack(const StoredMatrix& matrix, Range panels, std::byte* packed, std::byte* scratch) const;
  void pack_codes(std::span<const CodeBlock> row, int64_t which, std::byte* packed) const;
  // With codes, `in` holds RoundedBlocks, and its pitch counts bytes.
  void multiply(const Product& p, const std::byte* packed, Range panels, float* scratch) const;
  void multiply_backward(const Product& p, const std::byte* packed, Range strips, float* scratch) const;

 private:
  const PanelTraits& traits() const { return kPanelTraits[static_cast<int>(kind_)]; }
  int64_t panel_bytes() const { return std::ssize(offsets_) * traits().step_bytes * width_; }
  int64_t strip_width() const { return std::max<int64_t>(simd_.panel_vectors * simd_.lanes, kBlockTerms); }
  const HalfFunctions& halves() const { return kind_ == PanelKind::f16 ? simd_.fp16 : simd_.bf16; }
  void pack_floats(const std::byte* rows, int64_t count, std::byte* panel, float* scratch) const;
  const float* expand(const std::byte* panel, Range terms, float* out) const;

  const Simd& simd_;
  PanelKind kind_;
  int64_t columns_;
  int64_t depth_;
  int64_t row_bytes_;
  int64_t width_;
  std::vector<int32_t> offsets_;  // Of each step, in a row of the input.
};

}  // namespace dunnock::cpu
