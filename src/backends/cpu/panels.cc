#include "backends/cpu/panels.h"

#include <array>
#include <numeric>

namespace dunnock::cpu {
namespace {

constexpr std::array<int32_t, kMaxDepth> kContiguous = [] {
  std::array<int32_t, kMaxDepth> offsets{};
  std::ranges::iota(offsets, 0);
  return offsets;
}();

}  // namespace

Panels::Panels(const Simd& simd, int64_t depth, int64_t columns, int multiple, int narrow_unit)
    : depth_(depth), columns_(columns), lanes_(narrow_unit > 0 ? narrow_unit : simd.lanes) {
  const int64_t vectors = ceil_div(columns, lanes_);
  count_ = narrow_unit > 0 ? 1 : std::min(round_up(ceil_div(vectors, simd.panel_vectors), multiple), vectors);
}

void Panels::pack(const Simd& simd, const float* source, int64_t pitch, bool transposed, float* packed,
                  Range panels) const {
  for (int64_t panel = panels.begin; panel < std::min(panels.end, count_); ++panel) {
    const Range part = columns(panel);
    if (transposed) {
      simd.transpose({source + part.begin * pitch, pitch, packed + offset(panel), width(panel), part.size(), depth_});
    } else {
      simd.copy({source + part.begin, pitch, packed + offset(panel), width(panel), depth_, part.size()});
    }
  }
}

GemmArgs depth_block(const LeftMatrix& a, Range steps, int64_t depth, const FloatResult& result) {
  const Finish& finish = result.finish;
  const bool is_first = steps.begin == 0;
  const bool is_last = steps.end == depth;
  return {a.offsets != nullptr ? a.data : a.from_column(steps.begin).data,
          a.pitch,
          a.rows,
          a.offsets != nullptr ? a.offsets + steps.begin : kContiguous.data(),
          nullptr,
          result.c,
          result.pitch,
          result.rows,
          steps.size(),
          result.columns,
          {is_first ? finish.bias : nullptr, is_first ? finish.addend : result.c,
           is_first ? finish.addend_pitch : result.pitch, is_last ? finish.low : Finish().low,
           is_last ? finish.high : Finish().high, is_first && finish.gates},
          nullptr,
          0};
}

void multiply_panel(const Simd& simd, const LeftMatrix& a, const float* panel, int64_t rows, int64_t depth,
                    int64_t columns, float* c, int64_t c_pitch, const Finish& finish, void (*gemm)(const GemmArgs&),
                    int64_t max_depth, int64_t width) {
  if (width == 0) width = (columns + simd.lanes - 1) & -int64_t{simd.lanes};
  const int64_t block = depth <= max_depth ? depth : ceil_div(depth, ceil_div(depth, max_depth));
  for (int64_t done = 0; done < depth; done += block) {
    GemmArgs args = depth_block(a, {done, std::min(done + block, depth)}, depth, {c, c_pitch, rows, columns, finish});
    args.b = panel + done * width;
    args.prefetch = panel + (done + args.depth) * width;
    // One row already reads as fast as the weights can come.
    args.prefetch_bytes = rows > 1 ? args.depth * width * kFloatBytes : 0;
    if (!a.ahead.empty()) std::tie(args.prefetch, args.prefetch_bytes) = std::pair(a.ahead.data(), std::ssize(a.ahead));
    (gemm != nullptr ? gemm : simd.gemm)(args);
  }
}

void multiply(const Simd& simd, const LeftMatrix& a, const Panels& panels, const float* packed, int64_t rows, float* c,
              int64_t c_pitch, void (*gemm)(const GemmArgs&)) {
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const Range columns = panels.columns(panel);
    multiply_panel(simd, a, packed + panels.offset(panel), rows, panels.depth(), columns.size(), c + columns.begin,
                   c_pitch, {}, gemm);
  }
}

}  // namespace dunnock::cpu
