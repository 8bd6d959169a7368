#include "ops/movement.h"

#include "core/axes.h"
#include "eval/evaluate.h"

namespace dunnock {
namespace {

constexpr int64_t kStrip = 16;

// Fills `out` from in[first + index . strides].
void copy_strided(const Array& in, int64_t first, const Dims& strides, const Array& out) {
  // The loops that are left once neighbours are merged. The last two are spelled out.
  Shape counts = {1, 1};
  Dims steps = {0, 0};
  for (int axis = 0; axis < strides.size(); ++axis) {
    const int64_t count = out.shape()[axis];
    const int last = counts.size() - 1;
    if (count == 1) continue;
    if (counts[last] == 1 || steps[last] == strides[axis] * count) {
      counts[last] *= count;
      steps[last] = strides[axis];
      continue;
    }
    const int unused = counts[0] == 1 ? 1 : 0;
    counts = counts.range(unused, last + 1) + Dims{count};
    steps = steps.range(unused, last + 1) + Dims{strides[axis]};
  }
  const int inner = counts.size() - 2;
  const auto copy = [&]<class T>(T) {
    const int64_t length = counts.back();
    const int64_t step = steps.back();
    // A transpose goes down a few columns at a time, whose lines of the input then stay in cache.
    const int64_t strip = steps[inner] == 1 && step > kStrip ? kStrip : length;
    for_each_index(counts.range(0, inner), [&](const Dims& index, int64_t plane) {
      const T* from = reinterpret_cast<const T*>(in.data) + first + offset_of(index, steps);
      T* to = reinterpret_cast<T*>(out.data) + plane * counts[inner] * length;
      for (int64_t begin = 0; begin < length; begin += strip) {
        const int64_t end = std::min(begin + strip, length);
        for (int64_t row = 0, rows = counts[inner], pitch = steps[inner]; row < rows; ++row) {
          for (int64_t i = begin; i < end; ++i) to[row * length + i] = from[row * pitch + i * step];
        }
      }
    });
  };
  switch (size_of(in.dtype())) {
    case 1: return copy(uint8_t{});
    case 2: return copy(uint16_t{});
    case 4: return copy(uint32_t{});
    default: return copy(uint64_t{});
  }
}

void eval_reshape(const Reshape&, Arrays in, Arrays out) {
  out[0].copy(0, in[0], 0, out[0].elements());
}

void eval_broadcast(const Broadcast&, Arrays in, Arrays out) {
  copy_strided(in[0], 0, broadcast_strides(in[0].shape()), out[0]);
}

void eval_transpose(const Transpose& op, Arrays in, Arrays out) {
  copy_strided(in[0], 0, permute(row_major_strides(in[0].shape()), op.order), out[0]);
}

void eval_slice(const Slice& op, Arrays in, Arrays out) {
  Dims strides = row_major_strides(in[0].shape());
  const int64_t first = offset_of(op.start, strides);
  for (int axis = 0; axis < strides.size(); ++axis) strides[axis] *= op.step[axis];
  copy_strided(in[0], first, strides, out[0]);
}

void eval_concat(const Concat& op, Arrays in, Arrays out) {
  const int64_t rows = out[0].shape().product(0, op.axis);
  int64_t position = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Array& part : in) {
      const int64_t length = part.elements() / rows;
      out[0].copy(position, part, row * length, length);
      position += length;
    }
  }
}

void eval_pad(const Pad& op, Arrays in, Arrays out) {
  const Dims strides = row_major_strides(in[0].shape());
  for_each_index(out[0].shape(), [&](Dims index, int64_t position) {
    for (int axis = 0; axis < index.size(); ++axis) {
      index[axis] = padded_index(index[axis] - op.before[axis], in[0].shape()[axis], op.mode);
    }
    const bool outside = index.contains(-1);
    out[0].copy(position, in[outside ? 1 : 0], outside ? 0 : offset_of(index, strides));
  });
}

void eval_bitcast(const Bitcast&, Arrays in, Arrays out) {
  std::copy_n(in[0].data, in[0].type->bytes(), out[0].data);
}

}  // namespace

EvaluatorRows movement_evaluators() {
  return {evaluator<Reshape, eval_reshape>(),     evaluator<Broadcast, eval_broadcast>(),
          evaluator<Transpose, eval_transpose>(), evaluator<Slice, eval_slice>(),
          evaluator<Concat, eval_concat>(),       evaluator<Pad, eval_pad>(),
          evaluator<Bitcast, eval_bitcast>()};
}

}  // namespace dunnock
