#include "backends/cpu/float_weights.h"

namespace dunnock::cpu {
namespace {

// The widened terms of the widest panel leave room in the first-level cache for a few rows of a.
constexpr int64_t kWidenedFloats = 6144;
// fp16 sums move to fp32 after this many steps, which bounds their rounding error.
constexpr int64_t kMaxHalfSteps = 64;
// A tile that is one vector wide needs a load for each multiply-add.
constexpr double kOneVectorSlowdown = 1.35;
// To add up the lanes of a dot product, and those of a vector of pairs.
constexpr double kDotCycles = 5;
constexpr double kPairCycles = 1.5;

}  // namespace

PanelFormat::PanelFormat(const Target& target, int64_t run)
    : PanelFormat(target.simd(), Kind::fp32, target.precision()) {
  if (dtype_ != DType::f32) kind_ = halves().gemm != nullptr && run >= 2 ? Kind::native : Kind::widened;
}

PanelFormat PanelFormat::best(const Target& target, const ConvGeometry& g) {
  const Simd& simd = target.simd();
  const int64_t run = run_length(g);
  PanelFormat best(target, run);
  const auto offer = [&](Kind kind) {
    PanelFormat other(simd, kind, DType::f32);
    other.run_ = run;
    if (other.cycles(target, g) < best.cycles(target, g)) best = other;
  };
  const int64_t halves = ceil_div(g.out.channels / g.groups, simd.lanes / 2);
  if (simd.paired_gemm != nullptr && best.is_fp32() && run >= 2 && (halves <= 3 || halves == 5)) offer(Kind::paired);
  if (g.groups == 1 && g.out.channels < simd.lanes) offer(Kind::dots);
  return best;
}

double PanelFormat::cycles(const Target& target, const ConvGeometry& g, double bytes_per_cycle) const {
  const int64_t lanes = simd_->lanes;
  const int64_t run = run_length(g);
  const auto sums = static_cast<double>(g.out.pixels() * g.groups);
  const int64_t width = round_up(g.out.channels / g.groups, narrow_unit() > 0 ? narrow_unit() : lanes);
  const Steps steps(g.depth(), run, step());
  const int64_t vectors = width * (kind_ == Kind::paired ? 2 : 1) / lanes;
  double each = target.arithmetic_cycles(static_cast<double>(2 * steps.count() * vectors * lanes)) *
                (vectors == 1 ? kOneVectorSlowdown : 1);
  if (kind_ == Kind::paired) each += kPairCycles * static_cast<double>(ceil_div(vectors, 2));
  if (kind_ == Kind::dots) {
    const int64_t loads = g.depth() / run * ceil_div(run, lanes);
    each = static_cast<double>(width) * (static_cast<double>(loads) * (width > 1 ? 0.6 : 1) + kDotCycles);
  }
  return std::max(sums * each, static_cast<double>(g.groups * width * column_bytes(steps)) / bytes_per_cycle);
}

PanelFormat PanelFormat::coded(const Target& target, int bits, int64_t block, const ConvGeometry& g) {
  const int64_t depth = g.depth();
  PanelFormat format(target.simd(), Kind::coded, DType::u8);
  format.block_ = std::min(block, depth);
  format.has_nibbles_ = bits <= 4 && (block % 2 == 0 || block >= depth);
  format.has_one_row_ = g.out.batch * g.out.pixels() == 1;
  return format;
}

int64_t PanelFormat::column_bytes(const Steps& steps) const {
  if (kind_ != Kind::coded) return steps.count() * step() * static_cast<int64_t>(size_of(dtype_));
  return parameter_bytes(steps.depth()) + round_up(has_nibbles_ ? ceil_div(steps.depth(), 2) : steps.depth(), 4);
}

void PanelFormat::pack(const float* panel, const Steps& steps, int64_t width, std::byte* packed) const {
  auto* out = reinterpret_cast<uint16_t*>(packed);
  if (kind_ == Kind::fp32)
    return simd_->copy({panel, width, reinterpret_cast<float*>(packed), width, steps.depth(), width});
  if (kind_ == Kind::paired) return pack_pairs(panel, steps, width, reinterpret_cast<float*>(packed));
  if (kind_ == Kind::dots)
    return simd_->transpose({panel, width, reinterpret_cast<float*>(packed), steps.depth(), steps.depth(), width});
  if (kind_ == Kind::widened) return halves().narrow({panel, width, out, width, steps.depth(), width});
  for (int64_t step = 0; step < steps.count(); ++step) {
    // Only the first element of a step can be one that the step before it took.
    const int64_t first = steps.first_term(step);
    auto* words = reinterpret_cast<int32_t*>(packed) + step * width;
    halves().narrow_pairs({panel + first * width, (steps.term(step, 1) - first) * width, words, 0, 2, width});
    for (int64_t column = 0; steps.term(step, 0) < 0 && column < width; ++column) words[column] &= ~0xffff;
  }
}

// Two steps that read the same element share its weight, since a weight of 0 would make NaN of an infinity.
void PanelFormat::pack_pairs(const float* panel, const Steps& steps, int64_t width, float* out) {
  for (int64_t step = 0; step < steps.count(); ++step) {
    const float* first = panel + steps.first_term(step) * width;
    const bool overlaps = steps.term(step, 0) < 0;
    for (int64_t column = 0; column < width; ++column, out += 2) {
      out[0] = overlaps ? (out[1 - 2 * width] /= 2) : first[column];
      out[1] = first[width + column];
    }
  }
}

// A panel holds the scales and the zero points of each block, and then all codes, made unsigned.
void PanelFormat::pack_column(const CodedColumn& source, int64_t depth, int64_t column, int64_t width,
                              std::byte* packed) const {
  const int shift = !source.is_signed ? 0 : has_nibbles_ ? 8 : 128;
  auto* parameters = reinterpret_cast<float*>(packed) + column;
  for (int64_t block = 0; block * block_ < depth; ++block) {
    parameters[2 * block * width] = source.scales[block * source.scale_step];
    parameters[(2 * block + 1) * width] = source.zeros[block * source.zero_step] + static_cast<float>(shift);
  }
  std::byte* codes = packed + parameter_bytes(depth) * width + column;
  for (int64_t term = 0; term < depth; ++term) {
    const auto code = static_cast<std::byte>(static_cast<int>(source.codes[term]) + shift);
    codes[(has_nibbles_ ? term / 2 : term) * width] |= has_nibbles_ ? code << (term % 2 * 4) : code;
  }
}

// Returns the end of what it read.
const std::byte* PanelFormat::expand(const std::byte* panel, int64_t depth, Range terms, int64_t width,
                                     float* out) const {
  if (kind_ == Kind::widened) {
    halves().widen(
        {reinterpret_cast<const uint16_t*>(panel) + terms.begin * width, width, out, width, terms.size(), width});
    return panel + terms.end * width * 2;
  }
  const auto codes_at = [&](int64_t term) {
    return panel + (parameter_bytes(depth) + (has_nibbles_ ? term / 2 : term)) * width;
  };
  for (int64_t term = terms.begin, block = term / block_; term < terms.end; term = ++block * block_) {
    const float* scales = reinterpret_cast<const float*>(panel) + 2 * block * width;
    simd_->expand_codes({reinterpret_cast<const uint8_t*>(codes_at(term)), has_nibbles_, scales, scales + width,
                         out + (term - terms.begin) * width, std::min((block + 1) * block_, terms.end) - term, width});
  }
  return codes_at(terms.end);
}

void PanelFormat::multiply(const LeftMatrix& a, const std::byte* panel, int64_t rows, const Steps& steps,
                           int64_t columns, float* c, int64_t c_pitch, const Finish& finish) const {
  if (kind_ == Kind::dots) {
    return simd_->dots({a.data, a.pitch, a.rows, a.offsets, panel, c, c_pitch, rows, steps.depth(), columns, finish},
                       run_);
  }
  if (kind_ == Kind::paired) {
    return multiply_panel(*simd_, a, reinterpret_cast<const float*>(panel), rows, steps.count(), columns, c, c_pitch,
                          finish, simd_->paired_gemm, kMaxDepth,
                          (2 * columns + simd_->lanes - 1) & -int64_t{simd_->lanes});
  }
  if (kind_ == Kind::fp32 || kind_ == Kind::native) {
    const bool has_half_sums = kind_ == Kind::native && dtype_ == DType::f16;
    return multiply_panel(*simd_, a, reinterpret_cast<const float*>(panel), rows, steps.count(), columns, c, c_pitch,
                          finish, kind_ == Kind::native ? halves().gemm : simd_->gemm,
                          has_half_sums ? kMaxHalfSteps : kMaxDepth);
  }
  const int64_t width = round_up(columns, simd_->lanes);
  if (has_one_row_) {
    const auto* codes = reinterpret_cast<const uint8_t*>(panel) + parameter_bytes(steps.depth()) * width;
    return simd_->coded_row(
        {a.data, a.pitch, nullptr, nullptr, nullptr, c, c_pitch, rows, steps.depth(), columns, finish},
        {reinterpret_cast<const float*>(panel), codes, has_nibbles_, block_});
  }
  constexpr int64_t kTerms = kWidenedFloats / kMaxPanelVectors / kMaxLanes;
  alignas(kCacheLine) float widened[kWidenedFloats];
  for (int64_t done = 0; done < steps.depth(); done += kTerms) {
    const Range terms = {done, std::min(done + kTerms, steps.depth())};
    GemmArgs args = depth_block(a, terms, steps.depth(), {c, c_pitch, rows, columns, finish});
    args.b = widened;
    args.prefetch = expand(panel, steps.depth(), terms, width, widened);
    args.prefetch_bytes = kTerms * width * (kind_ == Kind::widened ? 4 : has_nibbles_ ? 1 : 2) / 2;
    simd_->gemm(args);
  }
}

}  // namespace dunnock::cpu
