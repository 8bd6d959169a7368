#include "backends/cpu/stored_panels.h"

#include <cstring>

#include "core/element.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kWidest = kMaxPanelVectors * kMaxLanes;
// So many rows of the input stay in the second-level cache beside a panel.
constexpr int64_t kRowBlockBytes = 384 << 10;
constexpr int64_t kMostRows = 264;
// The backward product expands so many columns at a time.
constexpr int64_t kExpandedColumns = 256;

PanelKind kind_for(Encoding encoding) {
  if (!is_coded(encoding)) return static_cast<PanelKind>(encoding);
  if (encoding == Encoding::q6_k) return PanelKind::bytes_with_two_scales;
  const EncodingInfo& info = info_of(encoding);
  if (info.bits == 4) return info.has_minimum ? PanelKind::nibbles_with_minimum : PanelKind::nibbles;
  return info.has_minimum ? PanelKind::bytes_with_minimum : PanelKind::bytes;
}

}  // namespace

StoredPanels::StoredPanels(const Simd& simd, Encoding encoding, int64_t columns, int64_t depth, int64_t row_bytes)
    : simd_(simd),
      kind_(kind_for(encoding)),
      columns_(columns),
      depth_(depth),
      row_bytes_(row_bytes),
      width_(simd.lanes * (is_coded() ? kCodedPanelVectors : simd.panel_vectors)),
      offsets_(is_coded() ? depth_ / kBlockTerms : depth_) {
  for (size_t step = 0; step < offsets_.size(); ++step)
    offsets_[step] = static_cast<int32_t>(step * (is_coded() ? sizeof(RoundedBlock) : 1));
}

int64_t StoredPanels::packing_bytes() const {
  return round_up(width_ * row_bytes_, kCacheLine) +
         (is_coded() ? std::ssize(offsets_) * static_cast<int64_t>(sizeof(CodeBlock)) : 8 * kWidest * kWidest);
}

int64_t StoredPanels::product_bytes() const {
  return 4 * kWidest * std::max(kMostRows, kExpandedColumns + kWidest);
}

void StoredPanels::pack(const StoredMatrix& matrix, Range panels, std::byte* packed, std::byte* scratch) const {
  std::byte* rest = scratch + round_up(width_ * row_bytes_, kCacheLine);
  for (int64_t number = panels.begin; number < panels.end; ++number) {
    const Range rows = {number * width_, std::min((number + 1) * width_, columns_)};
    std::byte* panel = packed + number * panel_bytes();
    matrix.read(rows, scratch);
    if (rows.size() < width_) std::memset(panel, 0, panel_bytes());
    if (!is_coded()) pack_floats(scratch, rows.size(), panel, reinterpret_cast<float*>(rest));
    for (int64_t row = 0; is_coded() && row < rows.size(); ++row) {
      const std::span blocks(reinterpret_cast<CodeBlock*>(rest), offsets_.size());
      unpack(matrix.stored(), scratch + row * row_bytes_, matrix.encoding(), blocks);
      pack_codes(blocks, rows.begin + row, packed);
    }
  }
}

// 16-bit floats are transposed as fp32, which changes none of them.
void StoredPanels::pack_floats(const std::byte* rows, int64_t count, std::byte* panel, float* scratch) const {
  if (kind_ == PanelKind::f32)
    return simd_.transpose(
        {reinterpret_cast<const float*>(rows), depth_, reinterpret_cast<float*>(panel), width_, count, depth_});
  float* turned = scratch + kWidest * kWidest;
  for (int64_t first = 0; first < depth_; first += kWidest) {
    const int64_t terms = std::min(kWidest, depth_ - first);
    halves().widen({reinterpret_cast<const uint16_t*>(rows) + first, depth_, scratch, kWidest, count, terms});
    simd_.transpose({scratch, kWidest, turned, width_, count, terms});
    halves().narrow({turned, width_, reinterpret_cast<uint16_t*>(panel) + first * width_, width_, terms, count});
  }
}

void StoredPanels::pack_codes(std::span<const CodeBlock> row, int64_t which, std::byte* packed) const {
  const int64_t column = which % width_;
  std::byte* panel = packed + which / width_ * panel_bytes();
  const PanelTraits form = traits();
  const int64_t width = width_;
  const int count = form.scales + (form.has_minimum ? 1 : 0);
  constexpr size_t kAtOnce = 32;
  uint16_t narrowed[kAtOnce][2];
  for (size_t number = 0; number < row.size(); ++number) {
    const CodeBlock& block = row[number];
    if (number % kAtOnce == 0) {
      float numbers[2 * kAtOnce] = {};
      for (size_t i = 0; i < std::min(kAtOnce, row.size() - number); ++i) {
        numbers[2 * i] = row[number + i].scales[0];
        numbers[2 * i + 1] = form.has_minimum ? row[number + i].minimum : row[number + i].scales[1];
      }
      simd_.fp16.narrow({numbers, 0, narrowed[0], 0, 1, 2 * kAtOnce});
    }
    for (int i = 0; i < count; ++i)
      reinterpret_cast<uint16_t*>(panel)[i * width + column] = narrowed[number % kAtOnce][i];
    std::array<uint8_t, kBlockTerms> codes;
    for (int i = 0; i < kBlockTerms; ++i) codes[i] = static_cast<uint8_t>(block.codes[i] + form.zero);
    const auto words = std::bit_cast<std::array<uint32_t, kBlockTerms / 4>>(codes);
    uint32_t* out = reinterpret_cast<uint32_t*>(panel + 2 * count * width) + column;
    for (int i = 0; form.bits == 8 && i < 8; ++i) out[i * width] = words[i];
    for (int i = 0; form.bits == 4 && i < 4; ++i) out[i * width] = words[2 * i] | words[2 * i + 1] << 4;
    panel += form.step_bytes * width;
  }
}

void StoredPanels::multiply(const Product& p, const std::byte* packed, Range panels, float* scratch) const {
  const int64_t element = is_coded() ? 1 : sizeof(float);
  const int64_t input_bytes = is_coded() ? p.in_pitch : depth_ * element;
  const int64_t blocks = ceil_div(p.rows, std::clamp<int64_t>(kRowBlockBytes / input_bytes, 48, kMostRows - 6));
  for (int64_t block = 0; block < blocks; ++block) {
    const Product own = p.only(share_of(p.rows, block, blocks, 6), element);
    for (int64_t number = panels.begin; number < panels.end && own.rows > 0; ++number) {
      const int64_t columns = std::min(width_, columns_ - number * width_);
      float* out = own.out + number * width_;
      const float* addend = p.addend != nullptr ? own.addend + number * width_ : nullptr;
      const std::byte* panel = packed + number * panel_bytes();
      GemmArgs args = {own.in,
                       p.in_pitch,
                       nullptr,
                       offsets_.data(),
                       panel,
                       out,
                       p.out_pitch,
                       own.rows,
                       std::ssize(offsets_),
                       width_,
                       {nullptr, addend, p.addend_pitch},
                       panel + panel_bytes(),
                       p.rows > 2 ? panel_bytes() : 0};
      if (columns < width_) std::tie(args.c, args.c_pitch, args.finish.addend) = std::tuple(scratch, width_, nullptr);
      simd_.stored_gemm[static_cast<int>(kind_)](args);
      if (columns < width_)
        simd_.map_function(addend != nullptr ? MapOp::add : MapOp::copy)(
            {{{scratch, width_}, {addend, p.addend_pitch}}, out, p.out_pitch, own.rows, columns});
    }
  }
}

// Gives [term][column].
const float* StoredPanels::expand(const std::byte* panel, Range terms, float* out) const {
  if (kind_ == PanelKind::f32) return reinterpret_cast<const float*>(panel) + terms.begin * width_;
  if (!is_coded())
    halves().widen(
        {reinterpret_cast<const uint16_t*>(panel) + terms.begin * width_, width_, out, width_, terms.size(), width_});
  for (int64_t term = terms.begin; is_coded() && term < terms.end; term += kBlockTerms) {
    simd_.expand_block(kind_,
                       reinterpret_cast<const uint8_t*>(panel) + term / kBlockTerms * traits().step_bytes * width_,
                       out + (term - terms.begin) * width_);
  }
  return out;
}

// A strip of the matrix is expanded and turned into fp32 panels, so training needs no second copy of the weights.
void StoredPanels::multiply_backward(const Product& p, const std::byte* packed, Range strips, float* scratch) const {
  const int64_t widest = simd_.panel_vectors * simd_.lanes;
  float* turned = scratch + kWidest * kWidest;
  const int64_t blocks = ceil_div(columns_, kExpandedColumns);
  for (int64_t block = 0; block < blocks; ++block) {
    const Range columns = share_of(columns_, block, blocks, kWidest);
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      const Range terms = {strip * strip_width(), std::min((strip + 1) * strip_width(), depth_)};
      const auto for_panels = [&](auto visit) {
        for (int64_t first = 0; first < terms.size(); first += widest) {
          const int64_t count = std::min(widest, terms.size() - first);
          visit(first, count, turned + first * columns.size(), round_up(count, simd_.lanes));
        }
      };
      for (int64_t column = columns.begin; column < columns.end; column += width_) {
        const float* floats = expand(packed + column / width_ * panel_bytes(), terms, scratch);
        for_panels([&](int64_t first, int64_t count, float* panel, int64_t pitch) {
          simd_.transpose({floats + first * width_, width_, panel + (column - columns.begin) * pitch, pitch, count,
                           std::min(width_, columns.end - column)});
        });
      }
      for_panels([&](int64_t first, int64_t count, const float* panel, int64_t) {
        float* out = p.out + terms.begin + first;
        const Finish finish =
            block > 0 ? Finish{nullptr, out, p.out_pitch}
                      : Finish{nullptr, p.addend != nullptr ? p.addend + terms.begin + first : nullptr, p.addend_pitch};
        multiply_panel(simd_, {static_cast<const float*>(p.in) + columns.begin, p.in_pitch}, panel, p.rows,
                       columns.size(), count, out, p.out_pitch, finish);
      });
    }
  }
}

}  // namespace dunnock::cpu
