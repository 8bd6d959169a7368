#include "backends/cpu/panels.h"

#include <array>
#include <numeric>
#include <ranges>

namespace dunnock::cpu {
namespace {

constexpr std::array<int32_t, kMaxDepth> kContiguous = [] {
  std::array<int32_t, kMaxDepth> offsets{};
  std::ranges::iota(offsets, 0);
  return offsets;
}();

// Calls visit(steps) for nearly equal parts of the depth.
template <class Visit>
void for_each_depth_block(int64_t depth, int64_t max_depth, Visit visit) {
  const int64_t block = depth <= max_depth ? depth : ceil_div(depth, ceil_div(depth, max_depth));
  for (int64_t done = 0; done < depth; done += block) visit(Range{done, std::min(done + block, depth)});
}

}  // namespace

Panels::Panels(const Simd& simd, int64_t depth, int64_t columns, int multiple, int narrow_unit)
    : depth_(depth), columns_(columns), lanes_(narrow_unit > 0 ? narrow_unit : simd.lanes) {
  const int64_t vectors = ceil_div(columns, lanes_);
  count_ = narrow_unit > 0 ? 1 : std::min(round_up(ceil_div(vectors, simd.panel_vectors), multiple), vectors);
}

int64_t Panels::full_run(int64_t first, int64_t full) const {
  const int64_t begin = columns(first).begin;
  const auto is_full = [&](int64_t count) { return columns(first + count - 1).end - begin == count * full; };
  if (is_full(count_ - first)) return count_ - first;
  return *std::ranges::partition_point(std::views::iota(int64_t{1}, count_ - first + 1), is_full) - 1;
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
  for_each_depth_block(depth, max_depth, [&](Range steps) {
    GemmArgs args = depth_block(a, steps, depth, {c, c_pitch, rows, columns, finish});
    args.b = panel + steps.begin * width;
    args.prefetch = panel + steps.end * width;
    // One row already reads as fast as the weights can come.
    args.prefetch_bytes = rows > 1 ? args.depth * width * kFloatBytes : 0;
    if (!a.ahead.empty()) std::tie(args.prefetch, args.prefetch_bytes) = std::pair(a.ahead.data(), std::ssize(a.ahead));
    (gemm != nullptr ? gemm : simd.gemm)(args);
  });
}

void multiply_row(const Simd& simd, const LeftMatrix& a, const Panels& panels, Range which, const float* packed,
                  float* c, const Finish& finish) {
  const int64_t depth = panels.depth();
  const int64_t full = int64_t{simd.panel_vectors} * simd.lanes;
  for (int64_t first = which.begin, column = panels.columns(first).begin; first < which.end;) {
    Finish own = finish;
    if (own.bias != nullptr) own.bias += column;
    if (own.addend != nullptr) own.addend += column;
    const int64_t count = std::min(panels.full_run(first, full), which.end - first);
    const int64_t columns = count > 0 ? count * full : panels.columns(first).size();
    if (count == 0) {
      multiply_panel(simd, a, packed + column * depth, 1, depth, columns, c + column, 0, own);
    } else {
      for_each_depth_block(depth, kMaxDepth, [&](Range steps) {
        GemmArgs args = depth_block(a, steps, depth, {c + column, 0, count, full, own});
        args.a_pitch = depth * full;
        args.b = packed + column * depth + steps.begin * full;
        simd.row_gemm(args);
      });
    }
    first += std::max<int64_t>(count, 1);
    column += columns;
  }
}

void multiply(const Simd& simd, const LeftMatrix& a, const Panels& panels, const float* packed, int64_t rows, float* c,
              int64_t c_pitch, void (*gemm)(const GemmArgs&)) {
  if (rows == 1 && gemm == nullptr) return multiply_row(simd, a, panels, {0, panels.count()}, packed, c);
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const Range columns = panels.columns(panel);
    multiply_panel(simd, a, packed + panels.offset(panel), rows, panels.depth(), columns.size(), c + columns.begin,
                   c_pitch, {}, gemm);
  }
}

}  // namespace dunnock::cpu
