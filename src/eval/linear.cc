// Primitives whose results are weighted sums of their input.
#include "core/axes.h"
#include "eval/evaluate.h"
#include "ops/matmul.h"
#include "ops/resize.h"
#include "ops/window.h"

namespace dunnock {
namespace {

// The sum of a[a_first + i] * b[b_first + i * b_stride].
template <class T>
T dot(const Array& a, int64_t a_first, const Array& b, int64_t b_first, int64_t b_stride, int64_t count) {
  T total = 0;
  for (int64_t i = 0; i < count; ++i) {
    total = wrapping_add(total, wrapping_mul(a.get<T>(a_first + i), b.get<T>(b_first + i * b_stride)));
  }
  return total;
}

void eval_matmul(const MatMul& op, Arrays in, Arrays out) {
  const int rank = out[0].shape().size();
  const int64_t depth = in[0].shape().back();
  const int64_t columns = out[0].shape().back();
  const Dims a_strides = broadcast_strides(in[0].shape()).with(rank - 1, 0);
  const Dims b_matrices = broadcast_strides(with_rank(in[1].shape(), rank));
  const Dims b_strides = b_matrices.with(rank - 2, 0).with(rank - 1, op.transpose_b ? depth : 1);
  with_wide_type(out[0].dtype(), [&]<class T>(T) {
    for_each_index(out[0].shape(), [&](const Dims& index, int64_t position) {
      const T total = dot<T>(in[0], offset_of(index, a_strides), in[1], offset_of(index, b_strides),
                             op.transpose_b ? 1 : columns, depth);
      out[0].set(position, wrapping_add(total, in.size() > 2 ? in[2].get<T>(index.back()) : 0));
    });
  });
}

// source(axis, output, tap) is the input position that a tap reads, or -1 if it reads none.
template <class Source>
void convolve(const ConvAttributes& op, Arrays in, const Array& out, Source source) {
  const Shape& image = in[0].shape();
  const Dims strides = row_major_strides(image);
  const int64_t taps = op.window.size.product();
  const int64_t depth = in[1].shape().back();
  const int64_t filters_per_group = out.shape().back() / op.groups;
  with_wide_type(out.dtype(), [&]<class T>(T) {
    for_each_index(out.shape(), [&](const Dims& index, int64_t position) {
      const int64_t filter = index.back();
      T total = in.size() > 2 ? in[2].get<T>(filter) : 0;
      for_each_index(op.window.size, [&](const Dims& tap, int64_t tap_number) {
        int64_t pixel = index[0] * strides[0] + filter / filters_per_group * depth;
        for (int axis = 0; axis < tap.size(); ++axis) {
          const int64_t at = source(WindowAxis(op.window, axis), index[axis + 1], tap[axis]);
          if (at < 0 || at >= image[axis + 1]) return;
          pixel += at * strides[axis + 1];
        }
        total = wrapping_add(total, dot<T>(in[0], pixel, in[1], (filter * taps + tap_number) * depth, 1, depth));
      });
      out.set(position, total);
    });
  });
}

void eval_conv(const Conv& op, Arrays in, Arrays out) {
  convolve(op, in, out[0],
           [](const WindowAxis& along, int64_t output, int64_t tap) { return along.position(output, tap); });
}

void eval_conv_transpose(const ConvTranspose& op, Arrays in, Arrays out) {
  convolve(op, in, out[0], [](const WindowAxis& along, int64_t output, int64_t tap) {
    const int64_t spread = output - along.position(0, tap);
    return spread % along.stride == 0 ? spread / along.stride : -1;
  });
}

void eval_resize(const Resize& op, Arrays in, Arrays out) {
  const Dims strides = row_major_strides(in[0].shape());
  Shape taps;
  for (const auto& axis : op.taps) taps.push_back(axis ? axis->per_output : 1);
  for_each_index(out[0].shape(), [&](const Dims& index, int64_t position) {
    double total = 0;
    int64_t offset = 0;
    for_each_index(taps, [&](const Dims& tap, int64_t) {
      double weight = 1;
      offset = 0;
      for (int axis = 0; axis < taps.size(); ++axis) {
        const int64_t entry = index[axis] * taps[axis] + tap[axis];
        offset += (op.taps[axis] ? op.taps[axis]->indices[entry] : entry) * strides[axis];
        if (taps[axis] > 1) weight *= op.taps[axis]->weights[entry];
      }
      total += weight * in[0].get<double>(offset);
    });
    if (taps.product() == 1) {
      out[0].copy(position, in[0], offset);
    } else {
      out[0].set(position, is_float(out[0].dtype()) ? total : std::nearbyint(total));
    }
  });
}

}  // namespace

EvaluatorRows linear_evaluators() {
  return {evaluator<MatMul, eval_matmul>(), evaluator<Conv, eval_conv>(),
          evaluator<ConvTranspose, eval_conv_transpose>(), evaluator<Resize, eval_resize>()};
}

}  // namespace dunnock
