// What kernels are compiled for, and where their weights go.
#pragma once

#include <functional>

#include "backends/cpu/simd.h"
#include "core/integer.h"
#include "core/machine.h"
#include "core/memory.h"
#include "plan/backend.h"

namespace dunnock {
struct Preparation;
}

namespace dunnock::cpu {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kLineFloats = kCacheLine / kFloatBytes;
// The GEMM core works in words, whatever their elements are.
constexpr int64_t kWordBytes = 4;

// These steer how work is cut up, and never change a result. Tests shrink them to reach every path with small shapes.
struct Tuning {
  int64_t cache_bytes = level2_cache_bytes();
  // The least work that repays a hand-off to another thread, with the cache misses that follow it.
  double task_cycles = 4000;
};

class Target {
 public:
  Target(const Simd& simd, int threads, DType precision, Tuning tuning)
      : simd_(simd), threads_(threads), precision_(precision), tuning_(tuning) {}

  const Simd& simd() const { return simd_; }
  int threads() const { return threads_; }
  // Of the weights of float products.
  DType precision() const { return precision_; }
  int64_t cache_bytes() const { return tuning_.cache_bytes; }
  double task_cycles() const { return tuning_.task_cycles; }
  int64_t padded(int64_t channels) const { return round_up(channels, simd_.lanes); }

  // True if a vector holds several whole pixels.
  bool packs_pixels(int64_t channels) const { return channels < simd_.lanes && simd_.lanes % channels == 0; }
  // For an image that we lay out ourselves: no pixel straddles more vectors than it needs.
  int64_t best_pitch(int64_t channels, int size) const {
    if (size < 4 || packs_pixels(channels)) return channels;
    // Pixels that are a multiple of 8 cache lines apart would crowd into a few of the cache's sets.
    return padded(channels) + (padded(channels) % (8 * kLineFloats) == 0 ? kLineFloats : 0);
  }

  // Rough costs in cycles of one core. They choose algorithms too, so they must not depend on the threads.
  double arithmetic_cycles(double flops) const { return flops / (4.0 * simd_.lanes); }
  double streaming_cycles(double floats) const { return floats / 8; }
  // How many tasks repay their hand-off, for work of this cost that splits into at most `parts`.
  int tasks_for(double cycles, int64_t parts) const;

  const Economy& economy() const { return terms->economy; }
  // See WeightStore. The weights are not filled yet, and `fill` is called once the whole answer is made.
  Tensor prepare(Preparation preparation);
  // Those that were prepared since the last call.
  std::vector<HeldWeight> take_weights();
  // A bias padded to whole vectors, or zeros if it is absent.
  Tensor pack_bias(Value bias, int64_t channels);

  // These are set while an offer is answered. A kernel may take over the nodes in front of it only from the offer.
  const Terms* terms = nullptr;
  const Subgraph* offered = nullptr;
  int64_t integer_weights = 0;  // In the whole offer.

 private:
  const Simd& simd_;
  int threads_;
  DType precision_;
  Tuning tuning_;
};

// Of an element inside a layer or a chain, where booleans are floats.
inline int element_size(Value value) {
  return static_cast<int>(size_of(value.dtype() == DType::boolean ? DType::f32 : value.dtype()));
}

inline const float* floats_of(const Tensor& tensor) {
  return reinterpret_cast<const float*>(tensor.data());
}

}  // namespace dunnock::cpu
