// Deals the terms of a sum into the steps of the GEMM core, each of which reads a few neighbouring elements.
#pragma once

#include <algorithm>
#include <vector>

#include "core/digest.h"
#include "core/integer.h"

namespace dunnock::cpu {

// The elements lie in memory in runs. The last step of a run overlaps the one before it, with weights of 0 for what
// they share, so nothing past a run is read unless the run is shorter than a step.
class Steps {
 public:
  // The terms of `interleaved` neighbouring runs alternate in the weights, as for the planes of a channels-first image.
  Steps(int64_t depth, int64_t run, int size, int64_t interleaved = 1)
      : depth_(depth),
        run_(size > 1 ? run : depth),
        size_(size),
        per_run_(ceil_div(run_, size)),
        count_(depth / run_ * per_run_),
        interleaved_(size > 1 ? interleaved : 1) {}

  int64_t depth() const { return depth_; }
  int size() const { return size_; }
  int64_t count() const { return count_; }
  bool overreaches() const { return run_ < size_; }
  // True if the steps take the terms in order, each once.
  bool is_plain() const { return run_ % size_ == 0 && interleaved_ == 1; }
  // The first term of each step, which is its offset in a row that is contiguous.
  std::vector<int32_t> offsets() const {
    std::vector<int32_t> firsts(count_);
    for (int64_t step = 0; step < count_; ++step) firsts[step] = static_cast<int32_t>(first_term(step));
    return firsts;
  }
  Digest identity() const { return Digest{}.then("steps", depth_, run_, size_, interleaved_); }

  // The term whose element a step reads first.
  int64_t first_term(int64_t step) const { return term_at(step / per_run_, start(step % per_run_)); }

  // The term whose weight goes with element i of a step, or -1 for a weight of 0.
  int64_t term(int64_t step, int i) const {
    const int64_t within = step % per_run_;
    const int64_t place = start(within) + i;
    return place >= within * size_ && place < run_ ? term_at(step / per_run_, place) : -1;
  }

 private:
  int64_t start(int64_t within) const { return std::clamp<int64_t>(run_ - size_, 0, within * size_); }
  int64_t term_at(int64_t run, int64_t place) const {
    return (run / interleaved_ * run_ + place) * interleaved_ + run % interleaved_;
  }

  int64_t depth_;
  int64_t run_;
  int size_;
  int64_t per_run_;
  int64_t count_;
  int64_t interleaved_;
};

}  // namespace dunnock::cpu
