// Copying, interleaving, pooling, resampling and reducing bytes.
#include "backends/cpu/simd/integers.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

template <class Out>
void copy_bytes(const RowsOf<uint8_t, Out>& matrix, uint8_t flip) {
  RowsOf<uint8_t, Out> m = matrix;
  if (m.in_pitch == m.columns && m.out_pitch == m.columns) m = {m.in, 0, m.out, 0, 1, m.rows * m.columns};
  constexpr hn::ScalableTag<Out> kOut;
  constexpr hn::Rebind<uint8_t, decltype(kOut)> kIn;
  constexpr int64_t kAll = hn::MaxLanes(kOut);
  const auto convert = [mask = hn::Set(kIn, flip), kOut](auto bytes) DUNNOCK_INLINE_LAMBDA {
    if constexpr (sizeof(Out) == 1) {
      return bytes ^ mask;
    } else {
      return hn::PromoteTo(kOut, bytes ^ mask);
    }
  };
  for (; m.rows > 0; --m.rows, m.in += m.in_pitch, m.out += m.out_pitch) {
    int64_t at = 0;
    for (; at + kAll <= m.columns; at += kAll) hn::StoreU(convert(hn::LoadU(kIn, m.in + at)), kOut, m.out + at);
    if (const int64_t rest = m.columns - at; rest > 0)
      store_first(kOut, convert(load_first(kIn, m.in + at, rest)), m.out + at, rest);
  }
}

void split_words(void* words, int64_t bytes) {
  constexpr hn::ScalableTag<uint32_t> kWords;
  constexpr hn::Rebind<uint16_t, decltype(kWords)> kHalves;
  for (int64_t at = 0; at < bytes; at += kByteLanes) {
    const auto both = hn::LoadU(kWords, static_cast<const uint32_t*>(words) + at / 4);
    auto* halves = static_cast<uint16_t*>(words) + at / 2;
    hn::StoreU(hn::TruncateTo(kHalves, both), kHalves, halves);
    hn::StoreU(hn::TruncateTo(kHalves, hn::ShiftRight<16>(both)), kHalves, halves + kLanes);
  }
}

// Stores the first kVectors vectors of words.
template <int kVectors>
HWY_INLINE void store_words(const Bytes (&rows)[4], int32_t* to) {
  const auto low = [](auto tag, auto a, auto b) DUNNOCK_INLINE_LAMBDA {
    return hn::InterleaveLower(tag, hn::BitCast(tag, a), hn::BitCast(tag, b));
  };
  const auto high = [](auto tag, auto a, auto b) DUNNOCK_INLINE_LAMBDA {
    return hn::InterleaveUpper(tag, hn::BitCast(tag, a), hn::BitCast(tag, b));
  };
  DUNNOCK_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const Bytes first = i < 2 ? low(kBytes, rows[0], rows[1]) : high(kBytes, rows[0], rows[1]);
    const Bytes second = i < 2 ? low(kBytes, rows[2], rows[3]) : high(kBytes, rows[2], rows[3]);
    const Shorts words = i % 2 == 0 ? low(kShorts, first, second) : high(kShorts, first, second);
    hn::StoreU(hn::BitCast(kInts, words), kInts, to + i * kLanes);
  }
}

// `pixels` stretches of `columns` bytes, from column `first` of each row on.
template <int kVectors, int kRows, bool kFlips>
HWY_INLINE void interleave_pixels(const InterleaveArgs& args, int64_t first, int64_t pixels, int64_t columns,
                                  int64_t in_pitch, int64_t out_pitch) {
  const InterleaveArgs t = args;
  const Bytes flip = hn::Set(kBytes, t.flip);
  uint8_t filler[kByteLanes];
  hn::StoreU(hn::Set(kBytes, t.fill), kBytes, filler);
  for (int64_t line = 0; line < t.lines; ++line) {
    const uint8_t* in[kRows];
    int64_t steps[kRows];
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const uint8_t* row = t.rows[4 * line + i];
      in[i] = row != nullptr ? row + t.first_channel + first : filler;
      steps[i] = row != nullptr ? in_pitch : 0;
    }
    int32_t* out = t.out + line * t.line_pitch + first;
    for (int64_t pixel = 0; pixel < pixels; ++pixel, out += out_pitch) {
      Bytes rows[4];
      DUNNOCK_UNROLL
      for (int i = 0; i < kRows; ++i) {
        rows[i] = reorder_words<false>(load_first(kBytes, in[i], columns));
        if (kFlips) rows[i] = rows[i] ^ flip;
        in[i] += steps[i];
      }
      if (kRows < 4) rows[3] = rows[2];
      store_words<kVectors>(rows, out);
    }
  }
}

template <int kVectors = 4>
void interleave_part(const InterleaveArgs& t, int64_t first, int64_t pixels, int64_t columns, int64_t in_pitch,
                     int64_t out_pitch) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes)
      return interleave_part<kVectors - 1>(t, first, pixels, columns, in_pitch, out_pitch);
  }
  if (t.flip != 0) return interleave_pixels<kVectors, 4, true>(t, first, pixels, columns, in_pitch, out_pitch);
  if (t.needs_last_row) return interleave_pixels<kVectors, 4, false>(t, first, pixels, columns, in_pitch, out_pitch);
  interleave_pixels<kVectors, 3, false>(t, first, pixels, columns, in_pitch, out_pitch);
}

void interleave(const InterleaveArgs& t) {
  interleave_with<kByteLanes>(t, interleave_part<>);
}

void max_pool_bytes(const BytePoolArgs& args) {
  const BytePoolArgs w = args;
  const Bytes flip = hn::Set(kBytes, w.flip);
  for (int64_t x = 0; x < w.out_width; ++x) {
    int64_t first = x * w.stride - w.pad;
    const int64_t end = smaller(first + (w.size - 1) * w.dilation + 1, w.in_width);
    if (first < 0) first += (w.dilation - 1 - first) / w.dilation * w.dilation;
    for_each_byte_vector(w.channels, [&](auto load, auto store, int64_t channel) DUNNOCK_INLINE_LAMBDA {
      Bytes largest = hn::Zero(kBytes);
      for (int64_t row = 0; row < w.row_count; ++row) {
        for (int64_t at = first; at < end; at += w.dilation)
          largest = hn::Max(largest, load(w.rows[row] + at * w.in_pitch + channel) ^ flip);
      }
      store(largest ^ flip, w.out + x * w.out_pitch + channel);
    });
  }
}

void pick_pixels(const ByteRows& matrix, const int32_t* indices) {
  const ByteRows m = matrix;
  for (int64_t pixel = 0; pixel < m.rows; ++pixel) {
    const uint8_t* in = m.in + indices[pixel] * m.in_pitch;
    uint8_t* out = m.out + pixel * m.out_pitch;
    for_each_byte_vector(
        m.columns, [&](auto load, auto store, int64_t at) DUNNOCK_INLINE_LAMBDA { store(load(in + at), out + at); });
  }
}

// A target at a time, down all the rows. Its first two picks are kept in registers, and few targets have more.
void pick_bytes(const ByteRows& matrix, int64_t in_columns, const LanePick* picks, int64_t count, uint8_t fill) {
  const ByteRows m = matrix;
  const hn::FixedTag<uint8_t, kMaxLanes> d;
  const auto table_of = [&](const LanePick* pick) DUNNOCK_INLINE_LAMBDA {
    return hn::Load(d, reinterpret_cast<const uint8_t*>(pick->lanes));
  };
  // What is stored is the difference from `fill`, so a lane that no pick fills comes out as that.
  const auto filler = hn::Set(d, fill);
  for (const LanePick *first = picks, *end = picks; first < picks + count; first = end) {
    while (end < picks + count && end->target == first->target) ++end;
    const LanePick* second = first + 1 < end ? first + 1 : first;
    const decltype(table_of(first)) tables[] = {table_of(first), table_of(second)};
    const int64_t sources[] = {first->source, second->source};
    const int64_t width = m.columns - first->target;
    const uint8_t* in = m.in;
    uint8_t* out = m.out + first->target;
    for (int64_t row = 0; row < m.rows; ++row, in += m.in_pitch, out += m.out_pitch) {
      const auto picked = [&](int64_t source, auto table) DUNNOCK_INLINE_LAMBDA {
        return hn::TableLookupBytesOr0(load_first(d, in + source, in_columns) ^ filler, table);
      };
      auto result = picked(sources[0], tables[0]) | picked(sources[1], tables[1]);
      for (const LanePick* pick = second + 1; pick < end; ++pick)
        result = result | picked(pick->source, table_of(pick));
      store_first(d, result ^ filler, out, width);
    }
  }
}

// Up to kVectors vectors of channels, from `channel` on.
template <int kVectors = 4>
void blend_channels(const ByteBlendArgs& args, int64_t channel) {
  const int64_t count = smaller(args.pixels.columns - channel, kVectors * kLanes);
  if constexpr (kVectors > 1) {
    if (count <= (kVectors - 1) * kLanes) return blend_channels<kVectors - 1>(args, channel);
  }
  const ByteBlendArgs b = args;
  const ByteRows m = b.pixels;
  const auto mix = [](Int first, Int second, int32_t weight) DUNNOCK_INLINE_LAMBDA {
    return hn::ShiftLeft<kBlendBits>(first) + (second - first) * hn::Set(kInts, weight);
  };
  const Int flip = hn::Set(kInts, b.flip);
  for (int64_t x = 0; x < b.in_width; ++x) {
    for_each_vector(count, [&](int64_t at, auto access) DUNNOCK_INLINE_LAMBDA {
      const int64_t offset = x * m.in_pitch + channel + at;
      const Int both = mix(load_widened(m.in + offset, access) ^ flip,
                           load_widened(b.second_row + offset, access) ^ flip, b.row_weight);
      hn::StoreU(both, kInts, b.scratch + x * kVectors * kLanes + at);
    });
  }
  const Packer packer({0, 0, 255, b.flip});
  for (int64_t x = 0; x < m.rows; ++x) {
    const int32_t* first = b.scratch + b.indices[2 * x] * kVectors * kLanes;
    const int32_t* second = b.scratch + b.indices[2 * x + 1] * kVectors * kLanes;
    Int steps[kVectors];
    DUNNOCK_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Int sum = mix(hn::LoadU(kInts, first + v * kLanes), hn::LoadU(kInts, second + v * kLanes), b.weights[x]);
      const Int is_odd = hn::ShiftRight<2 * kBlendBits>(sum) & hn::Set(kInts, 1);
      steps[v] = hn::ShiftRight<2 * kBlendBits>(sum + is_odd + hn::Set(kInts, (1 << (2 * kBlendBits - 1)) - 1));
    }
    packer.store(steps, m.out + x * m.out_pitch + channel, count);
  }
}

void blend_bytes(const ByteBlendArgs& args) {
  for (int64_t channel = 0; channel < args.pixels.columns; channel += kByteLanes) blend_channels(args, channel);
}

void sum_columns(const RowsOf<uint8_t, int32_t>& matrix, uint8_t flip) {
  const RowsOf<uint8_t, int32_t> m = matrix;
  const Int mask = hn::Set(kInts, flip);
  for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
    const uint8_t* in = m.in + column;
    Int sums[2] = {load_widened(m.out + column, access), hn::Zero(kInts)};
    int64_t row = 0;
    for (; row + 2 <= m.rows; row += 2, in += 2 * m.in_pitch) {
      sums[0] = sums[0] + (load_widened(in, access) ^ mask);
      sums[1] = sums[1] + (load_widened(in + m.in_pitch, access) ^ mask);
    }
    if (row < m.rows) sums[0] = sums[0] + (load_widened(in, access) ^ mask);
    store_narrowed(sums[0] + sums[1], m.out + column, access);
  });
}

// A key has the value above the complement of the position, so the largest key is the first best entry.
void arg_max_rows(const RowsOf<uint8_t, int64_t>& matrix, uint8_t flip) {
  const RowsOf<uint8_t, int64_t> m = matrix;
  constexpr int32_t kLast = (1 << kArgMaxBits) - 1;
  const Int first_keys = (hn::Set(kInts, kLast) - hn::Iota(kInts, 0)) | hn::Set(kInts, flip << kArgMaxBits);
  for (int64_t row = 0; row < m.rows; ++row) {
    const uint8_t* in = m.in + row * m.in_pitch;
    Int best = hn::Zero(kInts);
    for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const Int keys = hn::ShiftLeft<kArgMaxBits>(load_widened(in + column, access)) ^
                       (first_keys - hn::Set(kInts, static_cast<int32_t>(column)));
      best = hn::Max(best, hn::BitCast(kInts, access.keep(hn::BitCast(kFloats, keys), splat(0))));
    });
    m.out[row] = kLast - (hn::GetLane(hn::MaxOfLanes(kInts, best)) & kLast);
  }
}

}  // namespace

void add_byte_functions(Simd& table) {
  table.copy_bytes = copy_bytes<uint8_t>;
  table.widen_bytes = copy_bytes<uint16_t>;
  table.split_words = split_words;
  table.interleave = interleave;
  table.max_pool_bytes = max_pool_bytes;
  table.pick_bytes = pick_bytes;
  table.pick_pixels = pick_pixels;
  table.blend_bytes = blend_bytes;
  table.sum_columns = sum_columns;
  table.arg_max_rows = arg_max_rows;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
