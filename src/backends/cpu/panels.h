// Matrix products on the GEMM core: the packed form of the right-hand side, and blocking for the caches.
#pragma once

#include "backends/cpu/target.h"

namespace dunnock::cpu {

// A [depth, columns] matrix cut into panels of nearly equal width. Each is stored as [depth][whole vectors].
class Panels {
 public:
  // The number of panels is a multiple of `multiple` where it can be, so that threads get equal shares.
  // With a `narrow_unit`, there is one panel, whose width is a multiple of that.
  Panels(const Simd& simd, int64_t depth, int64_t columns, int multiple = 1, int narrow_unit = 0);

  int64_t depth() const { return depth_; }
  int64_t count() const { return count_; }
  int64_t total_width() const { return round_up(columns_, lanes_); }
  int64_t floats() const { return depth_ * total_width(); }
  Range columns(int64_t panel) const { return share_of(columns_, panel, count_, lanes_); }
  int64_t width(int64_t panel) const { return round_up(columns(panel).size(), lanes_); }
  int64_t offset(int64_t panel) const { return depth_ * columns(panel).begin; }
  // How many panels from `first` on have `full` columns each, which is the most that any has.
  int64_t full_run(int64_t first, int64_t full) const;
  Digest identity() const { return Digest{}.then("panels", lanes_, depth_, columns_, count_); }

  // From a matrix whose rows, `pitch` apart, run along the columns, or along the depth if `transposed` is set.
  void pack(const Simd& simd, const float* source, int64_t pitch, bool transposed, float* packed,
            Range panels = {0, INT64_MAX}) const;

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t lanes_;
  int64_t count_;
};

// The left-hand side of a product. See GemmArgs; with no `offsets`, each row is contiguous.
struct LeftMatrix {
  LeftMatrix from_row(int64_t row) const {
    LeftMatrix rest = rows != nullptr ? *this : from_column(row * pitch);
    if (rows != nullptr) rest.rows += row;
    return rest;
  }
  LeftMatrix from_column(int64_t column) const {
    return {static_cast<const std::byte*>(data) + column * size, pitch, rows, offsets, size};
  }

  const void* data;
  int64_t pitch;
  const int32_t* rows = nullptr;
  const int32_t* offsets = nullptr;
  int size = sizeof(float);               // Of an element.
  std::span<const std::byte> ahead = {};  // If given, it is prefetched in place of the next weights.
};

// A multiple of both tile heights.
constexpr int64_t kWholeTiles = 24;
// Rows at a time when the panels stay in cache. Their results fit the first level.
constexpr int64_t kRowsPerBlock = 4 * kWholeTiles;
// A deeper panel would crowd the rows of a out of the second-level cache.
constexpr int64_t kMaxDepth = 1024;

struct FloatResult {
  float* c;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
  const Finish& finish;
};

// The arguments, but for b, of some steps of a product. Later ones add to what the first stored, and only the last
// clamps.
GemmArgs depth_block(const LeftMatrix& a, Range steps, int64_t depth, const FloatResult& result);

// c[rows, columns] = a times one panel of this depth. `c` and `finish` point at the panel's first column.
// Meanwhile the memory after the panel is prefetched, since that holds the next weights. `gemm` is by default that for
// fp32, and the `width` of a step, in words, that of whole vectors.
void multiply_panel(const Simd& simd, const LeftMatrix& a, const float* panel, int64_t rows, int64_t depth,
                    int64_t columns, float* c, int64_t c_pitch, const Finish& finish,
                    void (*gemm)(const GemmArgs&) = nullptr, int64_t max_depth = kMaxDepth, int64_t width = 0);

// One row times some of the panels. `c` and `finish` point at the first column of all.
void multiply_row(const Simd& simd, const LeftMatrix& a, const Panels& panels, Range which, const float* packed,
                  float* c, const Finish& finish = {});

// Any rows times all panels, with nothing to finish.
void multiply(const Simd& simd, const LeftMatrix& a, const Panels& panels, const float* packed, int64_t rows, float* c,
              int64_t c_pitch, void (*gemm)(const GemmArgs&) = nullptr);

}  // namespace dunnock::cpu
