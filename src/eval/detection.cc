#include "ops/detection.h"

#include <utility>

#include "core/axes.h"
#include "eval/evaluate.h"
#include "ops/gradients.h"
#include "ops/indexing.h"

namespace dunnock {
namespace {

// Along each side of a bin. A region that asks for more is far larger than any image.
constexpr double kMaxSamples = 4096;

template <class T>
T* elements_of(const Array& array) {
  return reinterpret_cast<T*>(array.data);
}

// The area that two boxes share, over the area that they cover.
float overlap_of(const float* a, const float* b) {
  float shared = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0f);
  }
  const auto area = [](const float* box) { return std::abs((box[2] - box[0]) * (box[3] - box[1])); };
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

// The best box that is left meets the kept ones that it has not met yet. If that lowers its score, it waits again.
void eval_suppress(const Suppress& op, Arrays in, Arrays out) {
  struct Waiting {
    uint32_t box;
    uint32_t met;
  };
  const Shape& shape = in[1].shape();
  const float* settings = elements_of<float>(in[2]);
  const auto [max_overlap, min_score, sigma] = std::array{settings[0], settings[1], settings[2]};
  auto* const heap = elements_of<Waiting>(out[2]);
  auto* const scores = elements_of<float>(out[3]);
  const auto is_worse = [&](Waiting a, Waiting b) {
    return scores[a.box] < scores[b.box] || (scores[a.box] == scores[b.box] && a.box > b.box);
  };
  std::fill_n(elements_of<int64_t>(out[0]), out[0].elements(), -1);
  std::fill_n(elements_of<float>(out[1]), out[1].elements(), 0);
  for (int64_t list = 0; list < shape[0] * shape[1]; ++list) {
    const float* boxes = elements_of<float>(in[0]) + list / shape[1] * shape[2] * 4;
    int64_t* kept = elements_of<int64_t>(out[0]) + list * op.limit;
    std::copy_n(elements_of<float>(in[1]) + list * shape[2], shape[2], scores);
    Waiting* end = heap;
    for (int64_t box = 0; box < shape[2]; ++box) {
      if (scores[box] > min_score) *end++ = {static_cast<uint32_t>(box), 0};
    }
    std::make_heap(heap, end, is_worse);
    for (int64_t count = 0; count < op.limit && end > heap;) {
      std::pop_heap(heap, end--, is_worse);
      float& score = scores[end->box];
      const float before = score;
      for (; end->met < count && score > min_score; ++end->met) {
        const float overlap = overlap_of(boxes + 4 * kept[end->met], boxes + int64_t{4} * end->box);
        if (sigma > 0) score *= std::exp(-0.5f * overlap * overlap / sigma);
        if (overlap > max_overlap) score = min_score;
      }
      if (score == before) {
        elements_of<float>(out[1])[list * op.limit + count] = score;
        kept[count++] = end->box;
      } else if (score > min_score) {
        std::push_heap(heap, ++end, is_worse);
      }
    }
  }
}

// The two pixels around a coordinate, and their weights. Both weights are 0 more than a pixel outside the image.
struct Neighbours {
  Neighbours(double at, int64_t length) {
    const auto last = static_cast<double>(length - 1);
    if (!(at >= -1 && at <= last + 1)) return;
    at = std::clamp(at, 0.0, last);
    pixels = {static_cast<int64_t>(at), static_cast<int64_t>(std::min(at + 1, last))};
    weights = {1 - (at - std::floor(at)), at - std::floor(at)};
  }

  std::array<int64_t, 2> pixels{};
  std::array<double, 2> weights{};
};

// Calls visit(offset, weight) for each pixel that one bin reads, and returns the number of its samples.
template <class Visit>
int64_t for_each_corner(const RoiAlignAttributes& op, Arrays in, const Dims& index, Visit visit) {
  const Shape& image = in[0].shape();
  const Dims strides = row_major_strides(image);
  const auto region = [&](int entry) { return in[1].get<double>(4 * index[0] + entry); };
  const int64_t first = checked_index(in[2].get<int64_t>(index[0]), image[0]) * strides[0] + index[3];
  const double bin[] = {region(3) / static_cast<double>(op.height), region(2) / static_cast<double>(op.width)};
  Shape samples;
  for (const double size : bin) {
    const double count = op.samples > 0 ? static_cast<double>(op.samples) : std::ceil(size);
    require(count <= kMaxSamples, "region {} is too large, or is not a number", index[0]);
    samples.push_back(static_cast<int64_t>(std::max(count, 0.0)));
  }

  for_each_index(samples, [&](const Dims& sample, int64_t) {
    const auto around = [&](int axis) {
      const double within = (static_cast<double>(sample[axis]) + 0.5) / static_cast<double>(samples[axis]);
      return Neighbours(region(1 - axis) + (static_cast<double>(index[axis + 1]) + within) * bin[axis],
                        image[axis + 1]);
    };
    const Neighbours y = around(0);
    const Neighbours x = around(1);
    for (int corner = 0; corner < 4; ++corner) {
      visit(first + y.pixels[corner / 2] * strides[1] + x.pixels[corner % 2] * strides[2],
            y.weights[corner / 2] * x.weights[corner % 2]);
    }
  });
  return samples.product();
}

void eval_roi_align(const RoiAlign& op, Arrays in, Arrays out) {
  for_each_index(out[0].shape(), [&](const Dims& index, int64_t position) {
    double result = op.takes_max ? -HUGE_VAL : 0;
    const int64_t samples = for_each_corner(op, in, index, [&](int64_t offset, double weight) {
      const double term = weight * in[0].get<double>(offset);
      result = op.takes_max ? std::max(result, term) : result + term;
    });
    out[0].set(position, samples == 0 ? 0 : op.takes_max ? result : result / static_cast<double>(samples));
  });
}

void eval_roi_align_gradient(const RoiAlignGradient& op, Arrays in, Arrays out) {
  std::fill_n(out[0].data, out[0].type->bytes(), std::byte{});
  for_each_index(in[3].shape(), [&](const Dims& index, int64_t position) {
    double best = -HUGE_VAL;
    const int64_t samples = for_each_corner(op, in, index, [&](int64_t offset, double weight) {
      best = std::max(best, weight * in[0].get<double>(offset));
    });
    double dy = in[3].get<double>(position) / (op.takes_max ? 1 : static_cast<double>(samples));
    for_each_corner(op, in, index, [&](int64_t offset, double weight) {
      if (op.takes_max && weight * in[0].get<double>(offset) != best) return;
      out[0].set(offset, out[0].get<double>(offset) + weight * (op.takes_max ? std::exchange(dy, 0) : dy));
    });
  });
}

}  // namespace

EvaluatorRows detection_evaluators() {
  return {evaluator<Suppress, eval_suppress>(), evaluator<RoiAlign, eval_roi_align>(),
          evaluator<RoiAlignGradient, eval_roi_align_gradient>()};
}

}  // namespace dunnock
