// Attention over a cache, and the rotation in front of it.
//
// The cache holds panels for the GEMM core: keys as [block of positions][entry][position], and values as
// [block of entries][position][entry]. Keys are taken a stretch at a time, and the shares of the stretches are merged
// in order. So a query gives the same bits alone and in a chunk, however the work is split.
#include <cmath>
#include <numeric>

#include "backends/cpu/kernels.h"
#include "ops/decoding.h"

namespace dunnock::cpu {
namespace {

using enum CachedAttention::Input;

constexpr int64_t kStretch = 256;
// The scores of so many rows stay in the first-level cache.
constexpr int64_t kTileRows = 24;

class CachedAttentionKernel final : public Kernel {
 public:
  CachedAttentionKernel(const Target& target, const Node& node, int64_t size)
      : simd_(target.simd()),
        is_half_(node.input(kKeyCache).dtype() == DType::f16),
        rows_(node.output().dim(0)),
        heads_(node.input(kKeyCache).dim(0)),
        capacity_(node.input(kKeyCache).dim(1)),
        size_(size),
        padded_(node.input(kKeyCache).dim(2)),
        group_(node.output().dim(1) / size / heads_),
        width_(simd_.panel_vectors * simd_.lanes),
        tile_(std::clamp<int64_t>(kTileRows / group_, 1, rows_)),
        share_pitch_(padded_ + kMaxLanes),
        task_cycles_(target.task_cycles()),
        offsets_(std::max(kStretch, size)) {
    std::ranges::iota(offsets_, 0);
    scratch_tasks = target.threads();
    task_scratch_bytes = tile_ * group_ * (kStretch + padded_ + 2 * share_pitch_) * kFloatBytes;
    scratch_bytes = rows_ == 1 ? heads_ * ceil_div(capacity_, kStretch) * group_ * share_pitch_ * kFloatBytes : 0;
    inputs = {{}, {}, {true, false}, {true, false}, {true, false}};
    phases = {{"cached_attention"}};
  }

  void run(const KernelCall& call) const override {
    const Range span = CachedAttention::positions_of(call.inputs[kSpan].data, rows_, capacity_);
    const int64_t row_floats = heads_ * group_ * size_;
    std::fill_n(call.outputs[0].as<float>() + span.size() * row_floats, (rows_ - span.size()) * row_floats, 0);
    const double cycles = static_cast<double>(span.size() * span.end * row_floats) / simd_.lanes * (rows_ == 1 ? 4 : 1);
    const int tasks = static_cast<int>(std::clamp<double>(cycles / task_cycles_, 1, scratch_tasks));
    const int writers = rows_ == 1 ? 1 : tasks;
    call.in_parallel(writers, [&](int task) {
      const Range own = share_of(span.size(), task, writers);
      is_half_ ? append<uint16_t>(call, span.begin, own, task) : append<float>(call, span.begin, own, task);
    });
    rows_ == 1 ? run_by_stretches(call, span.begin, tasks) : run_by_tiles(call, span, tasks);
  }

 private:
  // Some queries of the heads that share one of the cache.
  struct Tile {
    int64_t head;
    Range rows;
    int64_t position;  // Of the first.
  };

  template <class T>
  void append(const KernelCall& call, int64_t first, Range rows, int task) const {
    for (int64_t i = rows.begin * heads_; i < rows.end * heads_; ++i) {
      const int64_t position = first + i / heads_;
      const int64_t start = i % heads_ * capacity_ * padded_;
      const auto entries = [&](const Operand& x) {
        const float* given = x.as<float>() + i / heads_ * x.pitch + i % heads_ * size_;
        if (!is_half_) return reinterpret_cast<const T*>(given);
        simd_.fp16.narrow({given, 0, call.scratch_of<uint16_t>(task), 0, 1, size_});
        return call.scratch_of<const T>(task);
      };
      const T* key = entries(call.inputs[kKeys]);
      T* column = call.inputs[kKeyCache].as<T>() + start + position / width_ * width_ * size_ + position % width_;
      for (int64_t entry = 0, size = size_, width = width_; entry < size; ++entry) column[entry * width] = key[entry];
      const T* value = entries(call.inputs[kValues]);
      for (int64_t entry = 0; entry < size_; entry += width_)
        std::copy_n(value + entry, std::min(width_, size_ - entry),
                    call.inputs[kValueCache].as<T>() + start + entry * capacity_ + position * width_);
    }
  }

  // Writes a share for each of the tile's rows.
  void attend(const KernelCall& call, const Tile& tile, int64_t stretch, float* scores, float* shares) const {
    const auto gemm = simd_.stored_gemm[static_cast<int>(is_half_ ? PanelKind::f16 : PanelKind::f32)];
    const auto panel = [&](int input, int64_t offset) {
      return call.inputs[input].data + (tile.head * capacity_ * padded_ + offset) * (is_half_ ? 2 : kFloatBytes);
    };
    const int64_t rows = tile.rows.size() * group_;
    const int64_t first = stretch * kStretch;
    const int64_t keys = std::min(kStretch, tile.position + tile.rows.size() - first);
    const Operand& q = call.inputs[kQueries];
    const float* queries = q.as<float>() + tile.rows.begin * q.pitch + tile.head * group_ * size_;
    if (tile.rows.size() > 1) {
      float* together = scores + rows * kStretch;
      simd_.copy({queries, q.pitch, together, group_ * size_, tile.rows.size(), group_ * size_});
      queries = together;
    }
    for (int64_t key = 0; key < keys; key += width_)
      gemm({queries,
            size_,
            nullptr,
            offsets_.data(),
            panel(kKeyCache, (first + key) * size_),
            scores + key,
            kStretch,
            rows,
            size_,
            width_,
            {},
            panel(kValueCache, (first + key) * width_),
            rows_ == 1 ? width_ * width_ * 2 : 0});
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t seen = std::clamp<int64_t>(tile.position + row / group_ + 1 - first, 0, keys);
      *reinterpret_cast<Weighing*>(shares + row * share_pitch_ + padded_) =
          simd_.weigh_scores(scores + row * kStretch, seen, keys, 1 / std::sqrt(static_cast<float>(size_)));
    }
    for (int64_t entry = 0; entry < size_; entry += width_)
      gemm({scores, kStretch, nullptr, offsets_.data(), panel(kValueCache, entry * capacity_ + first * width_),
            shares + entry, share_pitch_, rows, keys, width_});
  }

  // Adds the shares of one stretch to those of the first. After the last one, that gives the results.
  void merge(const KernelCall& call, const Tile& tile, float* sums, const float* more, bool is_last) const {
    for (int64_t row = 0; row < tile.rows.size() * group_ && (more != nullptr || is_last); ++row) {
      float* out = call.outputs[0].as<float>() +
                   (((tile.rows.begin + row / group_) * heads_ + tile.head) * group_ + row % group_) * size_;
      simd_.merge_shares(sums + row * share_pitch_, more != nullptr ? more + row * share_pitch_ : nullptr, size_,
                         padded_, is_last ? out : nullptr);
    }
  }

  void run_by_tiles(const KernelCall& call, Range span, int tasks) const {
    const int64_t tiles = ceil_div(span.size(), tile_);
    call.in_parallel(tasks, [&](int task) {
      float* sums = call.scratch_of<float>(task);
      float* more = sums + tile_ * group_ * share_pitch_;
      // Later tiles have more keys, so they are dealt in turn.
      for (int64_t i = task; i < heads_ * tiles; i += tasks) {
        const int64_t first = i % tiles * tile_;
        const Tile tile = {i / tiles, {first, std::min(first + tile_, span.size())}, span.begin + first};
        for (int64_t stretch = 0, count = ceil_div(span.begin + tile.rows.end, kStretch); stretch < count; ++stretch) {
          attend(call, tile, stretch, more + tile_ * group_ * share_pitch_, stretch == 0 ? sums : more);
          merge(call, tile, sums, stretch == 0 ? nullptr : more, stretch + 1 == count);
        }
      }
    });
  }

  // One query has too few heads to share among the threads.
  void run_by_stretches(const KernelCall& call, int64_t position, int tasks) const {
    const int64_t count = position / kStretch + 1;
    const auto shares = [&](int64_t i) { return reinterpret_cast<float*>(call.scratch) + i * group_ * share_pitch_; };
    call.in_parallel(tasks, [&](int task) {
      const Range own = share_of(heads_ * count, task, tasks);
      for (int64_t i = own.begin; i < own.end; ++i)
        attend(call, {i / count, {0, 1}, position}, i % count, call.scratch_of<float>(task), shares(i));
    });
    for (int64_t i = 0; i < heads_ * count; ++i)
      merge(call, {i / count, {0, 1}}, shares(i / count * count), i % count == 0 ? nullptr : shares(i),
            i % count + 1 == count);
  }

  const Simd& simd_;
  bool is_half_;
  int64_t rows_;
  int64_t heads_;  // Of the cache.
  int64_t capacity_;
  int64_t size_;
  int64_t padded_;
  int64_t group_;
  int64_t width_;
  int64_t tile_;  // In queries.
  int64_t share_pitch_;
  double task_cycles_;
  std::vector<int32_t> offsets_;
};

class RotateKernel final : public Kernel {
 public:
  RotateKernel(const Target& target, const Node& node, bool is_backward)
      : simd_(target.simd()),
        shape_(node.output().shape()),
        size_(node.input(1).dim(1)),
        sign_(is_backward ? -1 : 1),
        tasks_(target.tasks_for(2 * target.streaming_cycles(static_cast<double>(shape_.product())), shape_[0])) {
    inputs = {{true, true}};
    output_any_pitch = true;
    phases = {{"rotate"}};
  }

  void run(const KernelCall& call) const override {
    const Operand& x = call.inputs[0];
    const Operand& y = call.outputs[0];
    call.in_parallel(tasks_, [&](int task) {
      const Range rows = share_of(shape_[0], task, tasks_);
      simd_.rotate({x.as<float>() + rows.begin * x.pitch, x.pitch, y.as<float>() + rows.begin * y.pitch, y.pitch,
                    rows.size(), shape_[1]},
                   call.inputs[1].as<float>() + rows.begin * size_, size_, sign_);
    });
  }

 private:
  const Simd& simd_;
  Shape shape_;
  int64_t size_;
  float sign_;
  int tasks_;
};

}  // namespace

KernelPtr decoding_kernel(const Target& target, const Node& node) {
  if (const auto* op = node.as<Rotate>()) return std::make_shared<RotateKernel>(target, node, op->is_backward);
  const auto* op = node.as<CachedAttention>();
  return op != nullptr ? std::make_shared<CachedAttentionKernel>(target, node, op->head_size) : nullptr;
}

}  // namespace dunnock::cpu
