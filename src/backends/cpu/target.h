// What kernels are compiled for, and where their weights go.
#pragma once

#include <functional>

#include "backends/cpu/simd.h"
#include "core/integer.h"
#include "core/memory.h"
#include "graph/graph.h"

namespace dunnock::cpu {

class Target {
 public:
  Target(const Simd& simd, int threads);

  const Simd& simd() const { return simd_; }
  int threads() const { return threads_; }
  int64_t cache_bytes() const { return cache_bytes_; }
  int64_t padded(int64_t channels) const { return round_up(channels, simd_.lanes); }

  // Rough costs in cycles of one core, which steer threading and grouping, and never a result.
  double arithmetic_cycles(double flops) const { return flops / (4.0 * simd_.lanes); }
  double streaming_cycles(double floats) const { return floats / 8; }
  // How many tasks repay their hand-off, for work of this cost that splits into at most `parts`.
  int tasks_for(double cycles, int64_t parts) const;

  // `floats` zeros that `fill` then writes from the constant's elements. `form` identifies the packing.
  Tensor pack(Value constant, Digest form, int64_t floats, const std::function<void(const float*, float*)>& fill);
  // A bias padded to whole vectors, or zeros if it is absent.
  Tensor pack_bias(Value bias, int64_t channels);

 private:
  Tensor zeros(int64_t floats);

  const Simd& simd_;
  int threads_;
  int64_t cache_bytes_;
  SlabAllocator slabs_;
};

inline const float* floats_of(const Tensor& tensor) {
  return reinterpret_cast<const float*>(tensor.data());
}

}  // namespace dunnock::cpu
