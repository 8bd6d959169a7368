#include <numeric>

#include "core/axes.h"
#include "eval/evaluate.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace dunnock {
namespace {

// The lowest or highest value of an element type.
template <class T>
T extreme(DType dtype, bool highest) {
  return with_storage_type(dtype, [&]<class S>(S) {
    if constexpr (std::is_integral_v<S>) {
      return static_cast<T>(highest ? std::numeric_limits<S>::max() : std::numeric_limits<S>::min());
    } else {
      return convert<T>(dtype == DType::boolean ? (highest ? 1.0 : 0.0) : highest ? HUGE_VAL : -HUGE_VAL);
    }
  });
}

template <class T>
class Accumulator {
 public:
  Accumulator(ReduceKind kind, DType dtype) : kind_(kind) {
    if (kind == ReduceKind::product) value_ = 1;
    if (picks()) value_ = extreme<T>(dtype, !wants_largest());
  }

  void add(T x) {
    if (!picks()) {
      value_ = kind_ == ReduceKind::product ? wrapping_mul(value_, x) : wrapping_add(value_, x);
    } else if (!std::isnan(value_) && (std::isnan(x) || (wants_largest() ? x > value_ : x < value_))) {
      value_ = x;
      best_ = count_;
    }
    ++count_;
  }

  T result() const {
    return kind_ == ReduceKind::mean ? average_over(count_) : kind_ >= ReduceKind::arg_max ? best_ : value_;
  }
  T average_over(int64_t count) const {
    return count == 0 && std::is_integral_v<T> ? 0 : value_ / static_cast<T>(count);
  }

 private:
  bool wants_largest() const { return kind_ == ReduceKind::max || kind_ == ReduceKind::arg_max; }
  bool picks() const { return wants_largest() || kind_ == ReduceKind::min || kind_ == ReduceKind::arg_min; }

  ReduceKind kind_;
  T value_ = 0;
  int64_t count_ = 0;
  int64_t best_ = 0;
};

void eval_reduce(const Reduce& op, Arrays in, Arrays out) {
  const Dims strides = row_major_strides(in[0].shape());
  const Shape reduced = permute(in[0].shape(), op.axes);
  const Dims reduced_strides = permute(strides, op.axes);
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for_each_index(out[0].shape(), [&](const Dims& index, int64_t position) {
      const int64_t first = offset_of(index, strides);
      Accumulator<T> total(op.kind, in[0].dtype());
      for_each_index(reduced,
                     [&](const Dims& at, int64_t) { total.add(in[0].get<T>(first + offset_of(at, reduced_strides))); });
      out[0].set(position, total.result());
    });
  });
}

double log_add_exp(double a, double b) {
  return a == b ? a + std::log(2.0) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

void eval_cumulative(const Cumulative& op, Arrays in, Arrays out) {
  const AroundAxis around(in[0].shape(), op.axis);
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for (int64_t line = 0; line < around.outer * around.inner; ++line) {
      int64_t at = line / around.inner * around.length * around.inner + line % around.inner;
      T total = 0;
      for (int64_t i = 0; i < around.length; ++i, at += around.inner) {
        const T x = in[0].get<T>(at);
        if (i > 0 && op.kind == CumulativeKind::log_sum_exp) {
          total = convert<T>(log_add_exp(static_cast<double>(total), static_cast<double>(x)));
        } else {
          total = i == 0 ? x : op.kind == CumulativeKind::sum ? wrapping_add(total, x) : wrapping_mul(total, x);
        }
        out[0].set(at, total);
      }
    }
  });
}

// Keeps the best so far in a heap, with the worst of them on top.
void eval_arg_sort(const ArgSort& op, Arrays in, Arrays out) {
  const int64_t length = in[0].shape().back();
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for (int64_t row = 0; row < out[0].elements() / op.count; ++row) {
      const auto key = [&](int64_t i) {
        const T x = in[0].get<T>(row * length + i);
        return std::pair(std::isnan(x), std::isnan(x) ? 0 : x);
      };
      const auto precedes = [&](int64_t a, int64_t b) {
        return key(a) != key(b) ? (key(a) > key(b)) == op.descending : a < b;
      };
      const std::span best(reinterpret_cast<int64_t*>(out[0].data) + row * op.count, op.count);
      std::ranges::iota(best, 0);
      std::ranges::make_heap(best, precedes);
      for (int64_t i = op.count; i < length; ++i) {
        if (!precedes(i, best[0])) continue;
        std::ranges::pop_heap(best, precedes);
        best.back() = i;
        std::ranges::push_heap(best, precedes);
      }
      std::ranges::sort_heap(best, precedes);
    }
  });
}

void eval_pool(const Pool& op, Arrays in, Arrays out) {
  const Dims strides = row_major_strides(in[0].shape());
  with_wide_type(in[0].dtype(), [&]<class T>(T) {
    for_each_index(out[0].shape(), [&](const Dims& index, int64_t position) {
      int64_t first = index[0] * strides[0] + index.back();
      int64_t padded_taps = 1;
      Shape taps;
      Dims tap_strides;
      for (int axis = 0; axis < op.window.size.size(); ++axis) {
        const WindowAxis along(op.window, axis);
        const int64_t length = in[0].shape()[axis + 1];
        const Range inside = along.taps_within(index[axis + 1], {0, length});
        first += along.position(index[axis + 1], inside.begin) * strides[axis + 1];
        padded_taps *= along.taps_within(index[axis + 1], {-along.pad_before, length + along.pad_after}).size();
        taps.push_back(inside.size());
        tap_strides.push_back(along.dilation * strides[axis + 1]);
      }
      Accumulator<T> total(op.kind == PoolKind::max ? ReduceKind::max : ReduceKind::sum, in[0].dtype());
      for_each_index(taps,
                     [&](const Dims& tap, int64_t) { total.add(in[0].get<T>(first + offset_of(tap, tap_strides))); });
      const int64_t count = op.kind == PoolKind::average ? taps.product() : padded_taps;
      out[0].set(position, op.kind >= PoolKind::average ? total.average_over(count) : total.result());
    });
  });
}

}  // namespace

EvaluatorRows reduction_evaluators() {
  return {evaluator<Reduce, eval_reduce>(), evaluator<Cumulative, eval_cumulative>(),
          evaluator<ArgSort, eval_arg_sort>(), evaluator<Pool, eval_pool>()};
}

}  // namespace dunnock
