// Concatenation and padding, for elements of any type.

#include "ops/movement.h"
#include "backends/cpu/kernels.h"
#include "core/axes.h"
#include "core/element.h"

namespace dunnock::cpu {
namespace {

// So many stay in the first-level cache while the parts of their rows are written.
constexpr int64_t kBlockElements = 4096;

int64_t element_bytes(const Node& node) {
  return static_cast<int64_t>(size_of(node.output().dtype()));
}

int copy_tasks(const Target& target, const Node& node, int64_t parts) {
  return target.tasks_for(target.streaming_cycles(static_cast<double>(node.output().elements())), parts);
}

struct RowCopier {
  void operator()(const std::byte* in, int64_t in_pitch, std::byte* out, int64_t out_pitch, int64_t rows,
                  int64_t length) const {
    if (size == 4)
      return simd.copy(
          {reinterpret_cast<const float*>(in), in_pitch, reinterpret_cast<float*>(out), out_pitch, rows, length});
    simd.copy_bytes({reinterpret_cast<const uint8_t*>(in), in_pitch * size, reinterpret_cast<uint8_t*>(out),
                     out_pitch * size, rows, length * size},
                    0);
  }

  const Simd& simd;
  int64_t size;  // Of an element.
};

class ConcatKernel final : public Kernel {
 public:
  ConcatKernel(const Target& target, const Node& node, int axis)
      : size_(element_bytes(node)),
        copy_rows_{target.simd(), size_},
        rows_(node.output().shape().product(0, axis)),
        is_last_axis_(axis == node.output().rank() - 1),
        tasks_(copy_tasks(target, node, rows_ > 1 ? rows_ : node.output().elements())) {
    for (const Value part : node.inputs()) {
      lengths_.push_back(part.elements() / rows_);
      inputs.push_back({is_last_axis_, false});
    }
    row_length_ = node.output().elements() / rows_;
    block_rows_ = ceil_div(kBlockElements, row_length_);
    output_any_pitch = is_last_axis_;
    skips_parts_in_place = true;
    phases = {{"concat"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      if (rows_ == 1) return join_one_row(call, share_of(row_length_, task, tasks_, kCacheLine));
      const Range share = share_of(rows_, task, tasks_);
      for (int64_t row = share.begin; row < share.end; row += block_rows_)
        join_rows(call, {row, std::min(row + block_rows_, share.end)});
    });
  }

 private:
  void join_one_row(const KernelCall& call, Range share) const {
    int64_t start = 0;
    for (size_t i = 0; i < lengths_.size(); start += lengths_[i++]) {
      const Range own = {std::max(start, share.begin), std::min(start + lengths_[i], share.end)};
      if (own.empty() || call.inputs[i].data == call.outputs[0].data + start * size_) continue;
      copy_rows_(call.inputs[i].data + (own.begin - start) * size_, 0, call.outputs[0].data + own.begin * size_, 0, 1,
                 own.size());
    }
  }

  void join_rows(const KernelCall& call, Range rows) const {
    const int64_t out_pitch = is_last_axis_ ? call.outputs[0].pitch : row_length_;
    std::byte* place = call.outputs[0].data;
    for (size_t i = 0; i < lengths_.size(); place += lengths_[i++] * size_) {
      const int64_t in_pitch = is_last_axis_ ? call.inputs[i].pitch : lengths_[i];
      if (lengths_[i] == 0 || call.inputs[i].data == place) continue;
      copy_rows_(call.inputs[i].data + rows.begin * in_pitch * size_, in_pitch, place + rows.begin * out_pitch * size_,
                 out_pitch, rows.size(), lengths_[i]);
    }
  }

  int64_t size_;
  RowCopier copy_rows_;
  int64_t rows_;
  bool is_last_axis_;
  int tasks_;
  std::vector<int64_t> lengths_;
  int64_t row_length_;
  int64_t block_rows_;
};

// A row is the last padded axis with all the axes after it. Rows whose sources follow each other are done together.
class PadKernel final : public Kernel {
 public:
  PadKernel(const Target& target, const Node& node, const PadAttributes& op)
      : op_(op),
        dtype_(node.output().dtype()),
        size_(element_bytes(node)),
        copy_rows_{target.simd(), size_},
        in_(node.input(0).shape()),
        axis_(in_.size() - 1) {
    while (op.before[axis_] + op.after[axis_] == 0) --axis_;
    outer_ = node.output().shape().range(0, axis_);
    cell_ = in_.product(axis_ + 1, in_.size());
    pitch_ = node.output().dim(axis_) * cell_;
    block_rows_ = ceil_div(kBlockElements, pitch_);
    tasks_ = copy_tasks(target, node, outer_.product());
    phases = {{"pad"}};
  }

  void run(const KernelCall& call) const override {
    const Dims strides = row_major_strides(in_);
    call.in_parallel(tasks_, [&](int task) {
      const Range rows = share_of(outer_.product(), task, tasks_);
      for (int64_t row = rows.begin, count = 0; row < rows.end; row += count) {
        const Dims index = index_at(row, outer_);
        int64_t source = 0;
        for (int axis = 0; axis < axis_ && source >= 0; ++axis) {
          const int64_t own = source_of(index[axis] - op_.before[axis], in_[axis]);
          source = own < 0 ? -1 : source + own * strides[axis];
        }
        const int64_t last = axis_ > 0 ? index[axis_ - 1] - op_.before[axis_ - 1] : -1;
        count = last < 0 ? 1 : std::clamp<int64_t>(in_[axis_ - 1] - last, 1, std::min(rows.end - row, block_rows_));
        std::byte* out = call.outputs[0].data + row * pitch_ * size_;
        source < 0 ? fill(out, 1, count * pitch_, call.inputs[1].data)
                   : pad_rows(call.inputs[0].data + source * size_, out + op_.before[axis_] * cell_ * size_, count,
                              call.inputs[1].data);
      }
    });
  }

 private:
  int64_t source_of(int64_t position, int64_t length) const {
    return position >= 0 && position < length ? position : padded_index(position, length, op_.mode);
  }

  void fill(std::byte* out, int64_t rows, int64_t count, const std::byte* value) const {
    with_storage_type(dtype_, [&]<class T>(T) {
      for (int64_t row = 0; row < rows; ++row)
        std::fill_n(reinterpret_cast<T*>(out) + row * pitch_, count, *reinterpret_cast<const T*>(value));
    });
  }

  // `out` points at the place of the first input.
  void pad_rows(const std::byte* in, std::byte* out, int64_t rows, const std::byte* value) const {
    const int64_t length = in_[axis_];
    const int64_t bytes = cell_ * size_;
    copy_rows_(in, length * cell_, out, pitch_, rows, length * cell_);
    for (const Range side : {Range{-op_.before[axis_], 0}, Range{length, length + op_.after[axis_]}}) {
      if (op_.mode == PadMode::constant) fill(out + side.begin * bytes, rows, side.size() * cell_, value);
      for (int64_t i = side.begin; op_.mode != PadMode::constant && i < side.end; ++i)
        copy_rows_(in + padded_index(i, length, op_.mode) * bytes, length * cell_, out + i * bytes, pitch_, rows,
                   cell_);
    }
  }

  PadAttributes op_;
  DType dtype_;
  int64_t size_;
  RowCopier copy_rows_;
  Shape in_;
  int axis_;
  Shape outer_;
  int64_t cell_;
  int64_t pitch_;  // Of the result's rows.
  int64_t block_rows_;
  int tasks_;
};

}  // namespace

KernelPtr movement_kernel(const Target& target, const Node& node) {
  if (const auto* op = node.as<Concat>()) return std::make_shared<ConcatKernel>(target, node, op->axis);
  const auto* op = node.as<Pad>();
  return op != nullptr ? std::make_shared<PadKernel>(target, node, *op) : nullptr;
}

}  // namespace dunnock::cpu
