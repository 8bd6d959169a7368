// The forms in which the panels of a float product are kept, and the product with each.
#pragma once

#include "backends/cpu/convolution.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/steps.h"

namespace dunnock::cpu {

// Narrow weights that the core cannot read are widened to fp32, a block at a time, in the first-level cache.
class PanelFormat {
 public:
  // In the target's precision. Its own instructions are used if there are any, and if `run` elements fill a step.
  PanelFormat(const Target& target, int64_t run);
  // The fastest for this convolution, on a channels-last image.
  static PanelFormat best(const Target& target, const ConvGeometry& g);
  // Codes of up to 8 bits, with a scale and a zero point for each `block` terms.
  static PanelFormat coded(const Target& target, int bits, int64_t block, const ConvGeometry& g);

  // How the core reads the left-hand side.
  DType operand() const { return kind_ == Kind::native ? dtype_ : DType::f32; }
  int step() const { return kind_ == Kind::native || kind_ == Kind::paired ? 2 : 1; }
  // See Panels. It is 0 unless the form is for few filters.
  int narrow_unit() const { return kind_ == Kind::paired ? simd_->lanes / 2 : kind_ == Kind::dots ? 1 : 0; }
  bool is_fp32() const { return kind_ == Kind::fp32; }
  // For one image, if the weights come at `bytes_per_cycle`.
  double cycles(const Target& target, const ConvGeometry& g, double bytes_per_cycle = kCachedBytesPerCycle) const;
  int64_t column_bytes(const Steps& steps) const;
  Digest identity() const { return Digest{}.then(kind_, dtype_, block_, has_nibbles_); }

  // From an fp32 panel.
  void pack(const float* panel, const Steps& steps, int64_t width, std::byte* packed) const;

  // One column of coded weights. The scales and zero points are `step` apart, which is 0 if all blocks share them.
  struct CodedColumn {
    const std::byte* codes;
    bool is_signed;
    const float* scales;
    int64_t scale_step;
    const float* zeros;
    int64_t zero_step;
  };
  void pack_column(const CodedColumn& source, int64_t depth, int64_t column, int64_t width, std::byte* packed) const;

  // As multiply_panel.
  void multiply(const LeftMatrix& a, const std::byte* panel, int64_t rows, const Steps& steps, int64_t columns,
                float* c, int64_t c_pitch, const Finish& finish) const;

 private:
  enum class Kind : uint8_t { fp32, paired, dots, widened, native, coded };
  static constexpr double kCachedBytesPerCycle = 32;

  PanelFormat(const Simd& simd, Kind kind, DType dtype) : simd_(&simd), kind_(kind), dtype_(dtype) {}
  const HalfFunctions& halves() const { return dtype_ == DType::bf16 ? simd_->bf16 : simd_->fp16; }
  int64_t parameter_bytes(int64_t depth) const { return ceil_div(depth, block_) * 2 * kFloatBytes; }
  static void pack_pairs(const float* panel, const Steps& steps, int64_t width, float* out);
  const std::byte* expand(const std::byte* panel, int64_t depth, Range terms, int64_t width, float* out) const;

  const Simd* simd_;
  Kind kind_;
  DType dtype_;
  int64_t run_ = 0;  // For dots.
  int64_t block_ = 0;
  bool has_nibbles_ = false;
  bool has_one_row_ = false;  // The product then reads the codes themselves.
};

}  // namespace dunnock::cpu
