// The arguments of the inner loops on narrow integers. Like simd.h, which lists the loops, it holds plain data alone.
//
// Stored values are handled as unsigned. `flip` is the top bit for a signed type, and converts in both directions.
#pragma once

#include "backends/cpu/simd_rows.h"

namespace dunnock::cpu {

using ByteRows = RowsOf<uint8_t, uint8_t>;

// real = ((stored ^ flip) - zero) * factor
struct Centring {
  int32_t flip;
  float zero;
  float factor;
};

// stored = clamp(round(steps) + zero, low, high) ^ flip
struct Rounding {
  int32_t zero;
  int32_t low;
  int32_t high;
  int32_t flip;
};

// For an element-wise function. Quantisation divides by the first factor.
struct IntegerParameters {
  Centring terms[2];
  Rounding rounding;
  const void* table;
};

enum class IntegerOutput : uint8_t { sums, reals, bytes };

// What is done to int32 sums. The vectors have an entry for each column, and are padded to whole vectors.
struct IntegerFinish {
  // Adds rows[i] * columns[j] to sum (i, j). That takes out the zero points that the bias cannot.
  struct Correction {
    const int32_t* rows;
    const int32_t* columns;
  };

  const int32_t* bias;
  const int32_t* row_offsets;  // Null, or subtracted from all sums of each row.
  Correction corrections[2];
  int correction_count;
  IntegerOutput output;
  bool may_overflow;  // A sum, scaled and shifted, may be past 32 bits.
  // real = sum * multiplier + shift. Both are finite if the output is bytes, and the shifts may be null.
  const float* multipliers;
  const float* shifts;
  Rounding rounding;
  // Any of these may have no data, and may be the output. Reals become clamp(real * factor + addends[0] + addends[1]).
  // Bytes, once rounded, and their one addend are the terms of `sum`.
  Block factor;
  Block addends[2];
  float low;
  float high;
  const IntegerParameters* sum;
  int64_t column;       // Where the panel starts in all of these.
  int64_t more_panels;  // Only for one row: so many follow, of the same whole vectors.
};

// Makes each line of words from four rows of bytes: byte i of a word is from row i. Whole vectors are stored, so up to
// one vector past the last word of a pixel is overwritten.
struct InterleaveArgs {
  const uint8_t* const* rows;  // Four for each line. Null stands for a row of `fill`.
  int64_t first_channel;
  int64_t in_pitch;
  int32_t* out;
  int64_t out_pitch;
  int64_t line_pitch;
  int64_t lines;
  int64_t pixels;
  int64_t channels;  // At most a panel's worth.
  uint8_t fill;
  uint8_t flip;
  bool needs_last_row;  // If not, the last byte of each word may be anything.
};

// The transforms of one tile of Winograd's algorithm on integers. See WinogradInputArgs.
struct ShortInputArgs {
  int tile;
  const uint8_t* pixels[kMaxWinogradPoints];
  int16_t* points;
  int64_t point_pitch;
  int64_t channels;  // At least a vector of 16-bit integers.
  uint8_t flip;      // Makes the bytes signed.
};

// Gives the sums that the GEMM core would for unsigned bytes, with their bias.
struct ShortOutputArgs {
  int tile;
  const int32_t* points;
  int64_t point_pitch;
  const int32_t* bias;
  const int32_t* weight_sums;
  int32_t* sums;  // [row][pixel][width]
  int64_t row_pitch;
  int64_t width;  // Whole vectors.
};

// One output row of a max pool. See WindowArgs.
struct BytePoolArgs {
  const uint8_t* const* rows;
  int64_t row_count;
  int64_t in_pitch;
  int64_t in_width;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  uint8_t* out;
  int64_t out_pitch;
  int64_t out_width;
  int64_t channels;
  uint8_t flip;
};

// One output row of a bilinear resize. A weight is that of the second of two taps, in units of 2^-kBlendBits.
constexpr int kBlendBits = 11;
struct ByteBlendArgs {
  ByteRows pixels;  // From the first input row.
  const uint8_t* second_row;
  int32_t row_weight;
  int64_t in_width;
  const int32_t* indices;  // Two for each output pixel.
  const int32_t* weights;
  int32_t* scratch;  // Four vectors for each input pixel.
  uint8_t flip;
};

// The rows of arg_max_rows are shorter than 2 to this.
constexpr int kArgMaxBits = 22;

// out[rows, width] = (codes - zeros) * scales, with one scale and zero point for each column.
struct ExpandArgs {
  const uint8_t* codes;
  bool has_nibbles;  // A byte holds two rows, the first in its low half. The number of rows is then even.
  const float* scales;
  const float* zeros;
  float* out;
  int64_t rows;
  int64_t width;  // Whole vectors.
};

// A panel of such codes: the scales and the zero points of each block of terms, and then all the codes.
struct CodedPanel {
  const float* parameters;
  const uint8_t* codes;
  bool has_nibbles;
  int64_t block;
};

}  // namespace dunnock::cpu
