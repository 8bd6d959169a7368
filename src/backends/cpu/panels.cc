#include "backends/cpu/panels.h"

#include <array>
#include <numeric>

namespace dunnock::cpu {
namespace {

// A deeper panel would crowd the rows of a out of the second-level cache.
constexpr int64_t kMaxDepth = 1024;

constexpr std::array<int32_t, kMaxDepth> kContiguous = [] {
  std::array<int32_t, kMaxDepth> offsets{};
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}();

}  // namespace

Panels::Panels(const Simd& simd, int64_t depth, int64_t columns, int multiple)
    : depth_(depth), columns_(columns), lanes_(simd.lanes) {
  const int64_t vectors = ceil_div(columns, lanes_);
  count_ = std::min(round_up(ceil_div(vectors, simd.panel_vectors), multiple), vectors);
}

void Panels::pack(const Simd& simd, const float* source, int64_t pitch, bool transposed, float* packed) const {
  for (int64_t panel = 0; panel < count_; ++panel) {
    const Range part = columns(panel);
    if (transposed) {
      simd.transpose({source + part.begin * pitch, pitch, packed + offset(panel), width(panel), part.size(), depth_});
    } else {
      simd.copy({source + part.begin, pitch, packed + offset(panel), width(panel), depth_, part.size()});
    }
  }
}

void multiply_panel(const Simd& simd, const LeftMatrix& a, const float* panel, int64_t rows, int64_t depth,
                    int64_t columns, float* c, int64_t c_pitch, const Finish& finish) {
  const int64_t width = (columns + simd.lanes - 1) & -int64_t{simd.lanes};
  const int64_t block = depth <= kMaxDepth ? depth : ceil_div(depth, ceil_div(depth, kMaxDepth));
  GemmArgs args = {a.data, a.pitch, a.rows, kContiguous.data(), panel, c, c_pitch, rows, block, columns,
                   finish, nullptr, 0};
  for (int64_t done = 0; done < depth; done += block) {
    const bool is_last = done + block >= depth;
    args.depth = is_last ? depth - done : block;
    args.b = panel + done * width;
    if (a.offsets != nullptr) {
      args.a_offsets = a.offsets + done;
    } else {
      args.a = a.data + done;
    }
    // Later blocks add to what the first one stored, and only the last one clamps.
    if (done > 0) args.finish = {nullptr, c, c_pitch};
    args.finish.low = is_last ? finish.low : Finish().low;
    args.finish.high = is_last ? finish.high : Finish().high;
    args.prefetch = args.b + args.depth * width;
    args.prefetch_bytes = args.depth * width * static_cast<int64_t>(sizeof(float));
    simd.gemm(args);
  }
}

void multiply(const Simd& simd, const LeftMatrix& a, const Panels& panels, const float* packed, int64_t rows, float* c,
              int64_t c_pitch) {
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const Range columns = panels.columns(panel);
    multiply_panel(simd, a, packed + panels.offset(panel), rows, panels.depth(), columns.size(), c + columns.begin,
                   c_pitch, {});
  }
}

}  // namespace dunnock::cpu
