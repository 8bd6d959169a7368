#include "ops/indexing.h"

#include "core/axes.h"
#include "eval/evaluate.h"

namespace dunnock {
namespace {

void eval_gather(const Gather& op, Arrays in, Arrays out) {
  const AroundAxis from(in[0].shape(), op.axis);
  const int64_t count = in[1].elements();
  for (int64_t row = 0; row < from.outer; ++row) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = checked_index(in[1].get<int64_t>(i), from.length);
      out[0].copy((row * count + i) * from.inner, in[0], (row * from.length + index) * from.inner, from.inner);
    }
  }
}

void eval_flat_index(const FlatIndex& op, Arrays in, Arrays out) {
  const int entries = op.lengths.size();
  for_each_index(out[0].shape(), [&](const Dims& index, int64_t position) {
    int64_t offset = offset_of(index, op.position_strides);
    for (int i = 0; i < entries; ++i)
      offset += checked_index(in[0].get<int64_t>(position * entries + i), op.lengths[i]) * op.strides[i];
    out[0].set(position, offset);
  });
}

void eval_scatter(const Scatter& op, Arrays in, Arrays out) {
  const int64_t columns = out[0].shape()[1];
  out[0].copy(0, in[0], 0, in[0].elements());
  with_wide_type(out[0].dtype(), [&]<class T>(T) {
    for (int64_t i = 0, count = in[1].elements(); i < count; ++i) {
      const int64_t first = checked_index(in[1].get<int64_t>(i), out[0].shape()[0]) * columns;
      if (op.replaces) out[0].copy(first, in[2], i * columns, columns);
      for (int64_t j = 0; !op.replaces && j < columns; ++j) {
        out[0].set(first + j, combine_elements(op.kind, out[0].get<T>(first + j), in[2].get<T>(i * columns + j)));
      }
    }
  });
}

void eval_compact(const Compact&, Arrays in, Arrays out) {
  const int64_t length = in[0].elements();
  int64_t count = 0;
  for (int64_t i = 0; i < length; ++i) {
    if (in[0].data[i] != std::byte{0}) out[0].set(count++, i);
  }
  out[1].set(0, count);
  std::fill_n(reinterpret_cast<int64_t*>(out[0].data) + count, length - count, 0);
}

}  // namespace

EvaluatorRows indexing_evaluators() {
  return {evaluator<Gather, eval_gather>(), evaluator<FlatIndex, eval_flat_index>(), evaluator<Scatter, eval_scatter>(),
          evaluator<Compact, eval_compact>()};
}

}  // namespace dunnock
