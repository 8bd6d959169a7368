// The inner loops of the CPU backend, as a table of functions for one instruction set.
//
// simd/ is compiled once for each set. So that no code built for a newer set can be linked into a caller that runs on
// an older one, this header holds plain data alone, and simd/ includes nothing else but Highway.
// Pitches and offsets count elements. No function reads or writes past the elements that it is given, except in packed
// weights and biases, which are padded to whole vectors.
#pragma once

#include "backends/cpu/simd_decoding.h"
#include "backends/cpu/simd_training.h"

namespace dunnock::cpu {

constexpr int kMaxLanes = 16;
constexpr int kMaxPanelVectors = 4;

using Rows = RowsOf<float, float>;

// What is done to sums while they are in registers: clamp(sum + bias + addend).
struct Finish {
  const float* bias = nullptr;
  const float* addend = nullptr;  // Laid out like the output, and may be it.
  int64_t addend_pitch = 0;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  // In place of adding and clamping, sums become 0 unless `addend` lies between the bounds: the gradient of a clamp.
  bool gates = false;
};

// c[rows, columns] = a[rows, depth] b[depth, columns], for one panel of b. Each sum runs over the depth in order, so
// its bits do not depend on the tiling. Element (i, k) of a is a[row + a_offsets[k]], where `row` is a_rows[i] if
// there is such a table and i * a_pitch otherwise. That makes a convolution a product with no copy of its windows.
// Where elements are narrower than floats, the depth counts steps of several neighbouring ones.
struct GemmArgs {
  const void* a;
  int64_t a_pitch;
  const int32_t* a_rows;
  const int32_t* a_offsets;
  const void* b;  // [depth][columns, rounded up to whole vectors]
  void* c;
  int64_t c_pitch;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  Finish finish;
  // Fetched into the second-level cache along the way.
  const void* prefetch;
  int64_t prefetch_bytes;
};

enum class WindowOp : uint8_t { weighted_sum, sum, max };

// One output row of a depthwise convolution or a pool.
struct WindowArgs {
  WindowOp op;
  const float* const* rows;  // The input rows under the window, without those in the padding.
  int64_t row_count;
  int64_t in_pitch;
  int64_t in_width;
  int64_t size;  // Of the window along the row, as are the next three.
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  const float* weights;   // [vector of channels][row][tap][lane], from the first of `rows` on.
  int64_t weight_pitch;   // From one vector of channels to the next.
  const float* divisors;  // For an average: the taps that count in each column. Null otherwise.
  float row_divisor;
  float* out;
  int64_t out_pitch;
  int64_t out_width;
  int64_t channels;
  Finish finish;
  int64_t first_channel = 0;  // Left at 0 by the caller.
};

// The transforms of one tile of Winograd's F(m x m, 3 x 3), for m = 2 or 4. A tile has (m + 2)^2 points.
struct WinogradInputArgs {
  int tile;
  const float* pixels[kMaxWinogradPoints];
  float* points;
  int64_t point_pitch;
  int64_t channels;
  int64_t ahead = 0;  // The pixels this far on are prefetched.
};

struct WinogradOutputArgs {
  int tile;
  const float* points;
  int64_t point_pitch;
  float* pixels[16];
  const float* addends[16];  // Used in place of finish.addend, if that is set.
  int64_t channels;
  Finish finish;
};

// The transforms of Winograd's algorithm along one axis, on lines of pixels. A tile has 8 points.
constexpr int kLinePoints = 8;

struct LineInputArgs {
  const float* lines[kLinePoints];  // Null for zeros.
  Rows pixels;                      // `out` is the first point, and `in` is not used.
  int64_t point_pitch;
};

struct LineOutputArgs {
  int tile;
  int count;    // Of the tile's lines that are wanted.
  Rows pixels;  // `in` is the first point, and `out` is not used.
  int64_t point_pitch;
  float* lines[kLinePoints - 1];
  const float* addends[kLinePoints - 1];  // As in WinogradOutputArgs.
  Finish finish;
};

// Comparisons give 1 or 0, and `select` tests its first operand against 0.
enum class MapOp : uint8_t {
  // clang-format off
  copy, neg, abs, floor, ceil, round, sqrt, exp, log, log1p, erf, sigmoid, tanh, sin, cos,
  clamp, hard_sigmoid, hard_swish, silu, gelu, gelu_tanh,
  add, sub, mul, div, min, max, prelu, equal, less, less_equal,
  clamp_gradient, hard_sigmoid_gradient, hard_swish_gradient, silu_gradient, gelu_gradient, gelu_tanh_gradient,
  select, multiply_add,
  // clang-format on
};

// `out` may be one of the operands.
struct MapArgs {
  Block in[3];
  void* out;
  int64_t out_pitch;
  int64_t rows;
  int64_t columns;
  float a;  // The parameters of an activation.
  float b;
  const IntegerParameters* integer;
};

using MapFunction = void (*)(const MapArgs&);

enum class FoldOp : uint8_t { sum, max, min, squares };

constexpr int64_t kMaxTopCount = 8;
constexpr int64_t kMaxTopLength = 256;

struct SoftmaxOptions {
  float scale = 1;  // The logits are in * scale + mask.
  Block mask = {};
  bool logarithmic = false;
  bool zero_nan = false;
};

struct NormOptions {
  float epsilon;
  bool centered;
  const float* scale;  // This and `bias` may be null.
  const float* bias;
};

// Pixel i of `out` is the sum over t of weights[i * taps + t] times the pixel at in + indices[i * taps + t] * in_pitch.
struct BlendArgs {
  Rows pixels;
  const int32_t* indices;
  const float* weights;  // Not used with one tap.
  int64_t taps;
};

// Fills some lanes of one output vector from one input vector.
struct LanePick {
  alignas(16) int8_t lanes[kMaxLanes];  // For each output lane: the input lane, or -1 to keep what it has.
  int32_t source;                       // The column at which the input vector starts.
  int32_t target;                       // The same for the output vector. Picks for one target are neighbours.
};

// For one kind of 16-bit float.
struct HalfFunctions {
  void (*narrow)(const RowsOf<float, uint16_t>&);
  void (*widen)(const RowsOf<uint16_t, float>&);
  // Word j of output row i holds entry j of input rows 2 i and 2 i + 1, or 0 past the last. It stores whole vectors.
  void (*narrow_pairs)(const RowsOf<float, int32_t>&);
  // Null if the set has no arithmetic for it. A step is two elements, and the results are floats.
  void (*gemm)(const GemmArgs&);
};

struct Simd {
  const char* name;
  int lanes;
  int panel_vectors;  // The widest panel that the registers hold.

  void (*gemm)(const GemmArgs&);
  // The same for 1 to 24 or 33 to 40 columns, where they would leave lanes empty. A step is two floats, and b is
  // [step][columns, rounded up to half vectors][2]. Null if the set has none.
  void (*paired_gemm)(const GemmArgs&);
  // The same bits for one row of a, and `rows` panels of the full width, which are `a_pitch` floats apart. Their
  // results lie side by side.
  void (*row_gemm)(const GemmArgs&);
  // The same product for a few columns, with vectors along the depth. Here b is [columns][depth], and the offsets of
  // a count up by one within each stretch of `run` entries.
  void (*dots)(const GemmArgs&, int64_t run);
  void (*window)(const WindowArgs&);
  void (*winograd_input)(const WinogradInputArgs&);
  // Returns false if a result is not finite.
  bool (*winograd_output)(const WinogradOutputArgs&);
  void (*lines_to_points)(const LineInputArgs&);
  // As winograd_output.
  bool (*points_to_lines)(const LineOutputArgs&);
  MapFunction (*map_function)(MapOp);
  // Reduces each column to one entry of `out`, or each row to one. Results are divided by `divisor`.
  void (*fold_columns)(FoldOp, const Rows&, float divisor);
  void (*fold_rows)(FoldOp, const Rows&, float divisor);
  // The position of the first NaN, or else of the first entry that is largest when multiplied by `sign`. The
  // positions follow each other.
  void (*best_of_columns)(const RowsOf<float, int64_t>&, float sign);
  void (*best_of_rows)(const RowsOf<float, int64_t>&, float sign);
  // As ArgSort, for up to kMaxTopCount entries of rows of up to kMaxTopLength.
  void (*top_of_rows)(const RowsOf<float, int64_t>&, int64_t count, bool descending);
  // Running sums, in double.
  void (*add_up_columns)(const Rows&);
  void (*softmax)(const Rows&, const SoftmaxOptions&);
  void (*normalize)(const Rows&, const NormOptions&);
  void (*copy)(const Rows&);
  // `rows` and `columns` are those of the input.
  void (*transpose)(const Rows&);
  // The same for at least 4 rows and columns, where the rows come in groups of 1 << shift, up to 4. `in_pitch` is from
  // group to group.
  void (*transpose_groups)(const Rows&, int shift, int64_t member_pitch);
  void (*blend)(const BlendArgs&);
  // `columns` is that of the output. Lanes that no pick fills get `fill`.
  void (*pick_lanes)(const Rows&, int64_t in_columns, const LanePick* picks, int64_t count, float fill);
  // Does nothing but multiply-adds, and returns the number of floating-point operations.
  double (*spin_multiply_adds)(int64_t rounds);

  void (*column_sums)(const ColumnSumArgs&);
  // These two take dy as `out`. The first adds to [row][tap][channel], whose taps are `pitch` apart, and the second to
  // rows that are laid out as those of the input.
  void (*window_weight_gradient)(const WindowArgs&, float* sums, int64_t pitch);
  void (*max_pool_gradient)(const WindowArgs&, float* const* rows);
  // Takes a tile of dy as its pixels.
  void (*winograd_gradient)(const WinogradInputArgs&);
  void (*winograd_filters)(const WinogradFilterArgs&);
  // From the softmax in `in`, and its gradient in `out`, to `scale` times the gradient of the logits.
  void (*softmax_gradient)(const Rows&, float scale);
  // From dy to the gradient of x, which is laid out like it.
  void (*normalize_gradient)(const Rows&, const float* x, const NormOptions&);
  void (*gru_cell)(const GruCellArgs&);
  void (*lstm_cell)(const LstmCellArgs&);
  void (*lstm_cell_gradient)(const LstmCellGradientArgs&);
  void (*update)(const UpdateArgs&);
  void (*uniform)(const uint32_t* key, uint32_t first, float* out, int64_t count);
  // See ClampMask and Masked in ops/gradients.h.
  void (*clamp_mask)(const float* y, float low, float high, uint8_t* bits, int64_t count);
  void (*masked)(const float* dy, const uint8_t* bits, float* out, int64_t count);

  HalfFunctions bf16;
  HalfFunctions fp16;
  void (*expand_codes)(const ExpandArgs&);
  // For one contiguous row of a, which would not repay expanding the panel. There is a bias.
  void (*coded_row)(const GemmArgs&, const CodedPanel&);

  // By PanelKind, for a panel of the full width. With codes, the rows of a are RoundedBlocks, counted in bytes.
  void (*stored_gemm[kPanelKinds])(const GemmArgs&);
  void (*round_blocks)(const float* x, int64_t count, PanelKind kind, RoundedBlock* blocks);
  // One block of a coded panel as [term][column].
  void (*expand_block)(PanelKind kind, const uint8_t* block, float* out);
  // See Rotate in ops/decoding.h. `sign` multiplies the sines.
  void (*rotate)(const Rows&, const float* turns, int64_t head_size, float sign);
  // Makes the first `seen` scores weights, and the others up to `count` zeros.
  Weighing (*weigh_scores)(float* scores, int64_t seen, int64_t count, float scale);
  // Adds a share of `size` sums, if there is `more`, to another. Each has its Weighing at `pitch`. If `out` is given,
  // it gets the result.
  void (*merge_shares)(float* sums, const float* more, int64_t size, int64_t pitch, float* out);

  // Bytes of a, of the sign that kDotOperand has, times signed bytes of b. A step is `integer_step` elements.
  void (*integer_gemm)(const GemmArgs&, const IntegerFinish&);
  int integer_step;
  int integer_size;   // Of an element of a. With 2, its bytes are widened first, and b goes through split_words.
  int integer_speed;  // Against fp32.
  // The same with steps of one word, where column j reads the word of a that is j words further on. Both sides have
  // elements of `integer_size`, and offsets count bytes.
  void (*integer_depthwise)(const GemmArgs&, const IntegerFinish&);
  // Within each vector, puts the first halves of the words before the second ones.
  void (*split_words)(void* words, int64_t bytes);
  void (*interleave)(const InterleaveArgs&);

  // These are there only with an `integer_size` of 2.
  // As `interleave`, from two rows to the halves of each word.
  void (*interleave_pairs)(const InterleaveArgs&);
  // Signed 16-bit integers on both sides, in steps of two. Offsets count bytes, and c is rows of whole vectors.
  void (*short_gemm)(const GemmArgs&);
  void (*short_input)(const ShortInputArgs&);
  void (*short_output)(const ShortOutputArgs&);
  // Finishes sums that have their bias. They are in a, as rows of whole, aligned vectors.
  void (*finish_sums)(const GemmArgs&, const IntegerFinish&);

  // For elements of 1, 2 and 4 bytes.
  MapFunction dequantize[3];
  MapFunction quantize[2];
  MapFunction integer_add;
  MapFunction integer_mul;
  MapFunction lookup;  // From bytes to bytes.
  // The least and the greatest of 0 and the values, or NaN for both if one is.
  void (*find_range)(const float* values, int64_t count, float* bounds);

  void (*copy_bytes)(const ByteRows&, uint8_t flip);
  void (*widen_bytes)(const RowsOf<uint8_t, uint16_t>&, uint8_t flip);
  // As pick_lanes, on vectors of kMaxLanes bytes.
  void (*pick_bytes)(const ByteRows&, int64_t in_columns, const LanePick* picks, int64_t count, uint8_t fill);
  // Row i of the output is row indices[i] of the input.
  void (*pick_pixels)(const ByteRows&, const int32_t* indices);
  void (*blend_bytes)(const ByteBlendArgs&);
  void (*max_pool_bytes)(const BytePoolArgs&);
  // Adds to `out`.
  void (*sum_columns)(const RowsOf<uint8_t, int32_t>&, uint8_t flip);
  void (*arg_max_rows)(const RowsOf<uint8_t, int64_t>&, uint8_t flip);
};

}  // namespace dunnock::cpu
