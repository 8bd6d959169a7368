// Any chain of reshapes, transposes, slices and broadcasts, as one strided copy.
#include <ranges>

#include "backends/cpu/kernels.h"
#include "core/axes.h"
#include "ops/strided_view.h"

namespace dunnock::cpu {
namespace {

struct Loop {
  int64_t count = 1;
  int64_t in_stride = 0;
  int64_t out_stride = 0;
};

template <class T>
void copy_elements(const std::byte* in, std::byte* out, const Loop& rows, const Loop& columns) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const T* from = reinterpret_cast<const T*>(in) + row * rows.in_stride;
    T* to = reinterpret_cast<T*>(out) + row * rows.out_stride;
    for (int64_t i = 0; i < columns.count; ++i) to[i * columns.out_stride] = from[i * columns.in_stride];
  }
}

// Two of the loops make a matrix, which one call copies or transposes, and an index steps through the others.
class StridedCopy final : public Kernel {
 public:
  StridedCopy(const Target& target, const StridedView& view, DType dtype)
      : simd_(target.simd()), size_(static_cast<int64_t>(size_of(dtype))), offset_(view.offset) {
    std::vector<Loop> loops;
    int64_t elements = 1;
    for (const auto& loop : view.loops | std::views::reverse) {
      loops.push_back({loop.count, loop.stride, elements});
      elements *= loop.count;
    }
    loops.resize(std::max<size_t>(loops.size(), 2));
    // A transposition whose innermost loop is short, as in a pixel shuffle, steps through that loop around the matrix.
    const auto is_long_run = [](const Loop& loop) { return loop.in_stride == 1 && loop.count >= 8; };
    if (loops[0].count < 8 && loops[0].in_stride != 1 && loops[1].count >= 8 &&
        std::any_of(loops.begin() + 2, loops.end(), is_long_run)) {
      std::swap(loops[0], loops[1]);
      // Pairs and fours of floats stay inside it.
      if (size_ == 4 && 4 % loops[1].count == 0) {
        members_ = loops[1];
        loops.erase(loops.begin() + 1);
      }
    }
    columns_ = loops[0];
    // Reading along a loop of stride 1 as well keeps both sides within few cache lines.
    auto second = std::find_if(loops.begin() + 1, loops.end(), [](const Loop& loop) { return loop.in_stride == 1; });
    if (second == loops.end() || columns_.in_stride == 1 || std::max(second->count, columns_.count) < 8)
      second = loops.begin() + 1;
    // A tiny matrix would not repay its call.
    if (second == loops.begin() + 1 && loops.size() > 2 && members_.count == 1 && columns_.count * second->count < 32 &&
        loops[2].count > second->count)
      ++second;
    rows_ = *second;
    loops.erase(second);
    for (size_t i = loops.size() - 1; i > 0; --i) {
      outer_.push_back(loops[i].count);
      in_strides_.push_back(loops[i].in_stride);
      out_strides_.push_back(loops[i].out_stride);
    }
    splits_outer_ = outer_.product() >= 4 * int64_t{target.threads()};
    const double cycles = static_cast<double>(elements) * (columns_.in_stride == 1 && columns_.count >= 8 ? 0.2 : 1);
    tasks_ =
        target.tasks_for(cycles, splits_outer_ ? outer_.product() : std::max(rows_.count, columns_.count) / kMaxLanes);
    phases = {{columns_.in_stride == 1 ? "copy" : "transpose"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      Loop rows = rows_;
      Loop columns = columns_;
      const std::byte* in = call.inputs[0].data + offset_ * size_;
      std::byte* out = call.outputs[0].data;
      if (!splits_outer_) {
        Loop& longer = rows.count >= columns.count ? rows : columns;
        const Range share = share_of(longer.count, task, tasks_, kMaxLanes);
        in += share.begin * longer.in_stride * size_;
        out += share.begin * longer.out_stride * size_;
        longer.count = share.size();
      }
      const Range share = splits_outer_ ? share_of(outer_.product(), task, tasks_) : Range{0, outer_.product()};
      Dims index = index_at(share.begin, outer_);
      for (int64_t i = share.begin; i < share.end; ++i, next_index(index, outer_)) {
        copy_matrix(in + offset_of(index, in_strides_) * size_, out + offset_of(index, out_strides_) * size_, rows,
                    columns);
      }
    });
  }

 private:
  void copy_matrix(const std::byte* in, std::byte* out, Loop rows, Loop columns) const {
    const auto* from = reinterpret_cast<const float*>(in);
    auto* to = reinterpret_cast<float*>(out);
    const bool is_copy = columns.in_stride == 1 && columns.out_stride <= 1;
    if (members_.count > 1 && rows.in_stride == 1 && rows.count >= 4 && columns.count >= 2) {
      return simd_.transpose_groups(
          {from, columns.in_stride, to, rows.out_stride, columns.count * members_.count, rows.count},
          static_cast<int>(members_.count / 2), members_.in_stride);
    }
    for (int64_t i = 1; i < members_.count; ++i)
      copy_elements<uint32_t>(in + i * members_.in_stride * size_, out + i * size_, rows, columns);
    if (size_ == 4 && is_copy)
      return simd_.copy({from, rows.in_stride, to, rows.out_stride, rows.count, columns.count});
    if (is_copy && columns.count * size_ >= 8) {
      return simd_.copy_bytes(
          {reinterpret_cast<const uint8_t*>(in), rows.in_stride * size_, reinterpret_cast<uint8_t*>(out),
           rows.out_stride * size_, rows.count, columns.count * size_},
          0);
    }
    if (size_ == 4 && rows.in_stride == 1 && columns.out_stride == 1 && std::max(rows.count, columns.count) >= 4) {
      return simd_.transpose({from, columns.in_stride, to, rows.out_stride, columns.count, rows.count});
    }
    if (columns.count < 8 && rows.count > columns.count) std::swap(rows, columns);
    const auto copy = size_ == 1   ? copy_elements<uint8_t>
                      : size_ == 2 ? copy_elements<uint16_t>
                      : size_ == 4 ? copy_elements<uint32_t>
                                   : copy_elements<uint64_t>;
    copy(in, out, rows, columns);
  }

  const Simd& simd_;
  int64_t size_;
  int64_t offset_;
  Loop rows_;
  Loop columns_;
  Loop members_;  // Of each column.
  Shape outer_;
  Dims in_strides_;
  Dims out_strides_;
  bool splits_outer_;
  int tasks_;
};

}  // namespace

KernelPtr bytes_kernel(const Target& target, const Node& node) {
  return std::make_shared<StridedCopy>(target, StridedView::whole(node.output().elements()), node.output().dtype());
}

KernelPtr view_kernel(const Target& target, const Nodes& views) {
  const Value source = views[0]->input(0);
  const std::optional<StridedView> view = StridedView::through(source, views);
  return view ? std::make_shared<StridedCopy>(target, *view, source.dtype()) : nullptr;
}

}  // namespace dunnock::cpu
